; Any number of positions, and any number of replies in flight, which may be late, lost or repeated.
;
; `do-STEP` says when the network allows a step. After it, a relation R is `STEP.R` if that is
; defined, or else `each.R`, or else as it was.

(declare-fun members (Id) Bool)
(declare-fun lists (Id Id) Bool)

(declare-sort Reply 0)
; The reply that the step is about.
(declare-const reply Reply)
(declare-fun names (Reply Id) Bool)
; A neighbourhood: whose it is, and whether that position has stopped since.
(declare-fun answers (Reply Id) Bool)
(declare-fun outlives (Reply) Bool)
; A referral for a joiner: its `at`, the joiner, and whether `closer` has an entry.
(declare-fun refers (Reply Id Id) Bool)
(declare-fun leads-on (Reply) Bool)

; A member that nobody skips. The proof holds for each such member, so one is enough.
(declare-const principal Id)

(assert (= member (members self)))
(assert (forall ((x Id)) (= (list x) (lists self x))))
(define-fun each.members ((n Id)) Bool (ite (= n self) member+ (members n)))
(define-fun each.lists ((n Id) (x Id)) Bool (ite (= n self) (list+ x) (lists n x)))

; The principal has founded the ring.
(define-fun start () Bool
  (and (forall ((n Id)) (= (members n) (= n principal)))
       (forall ((n Id) (x Id)) (not (lists n x)))
       (forall ((m Reply) (p Id) (n Id)) (not (or (answers m p) (refers m p n))))))

(define-fun do-answer () Bool answer)
(define-fun answer.names ((m Reply) (x Id)) Bool (ite (= m reply) (named x) (names m x)))
(define-fun answer.answers ((m Reply) (p Id)) Bool (ite (= m reply) (= p self) (answers m p)))
(define-fun answer.outlives ((m Reply)) Bool (and (not (= m reply)) (outlives m)))
(define-fun answer.refers ((m Reply) (p Id) (n Id)) Bool (and (not (= m reply)) (refers m p n)))

; A joiner looks its own ID up, and waits for the referral. No other referral reaches a list.
(define-fun do-refer () Bool (and refer (not (members key))))
(define-fun refer.names ((m Reply) (x Id)) Bool (answer.names m x))
(define-fun refer.answers ((m Reply) (p Id)) Bool (and (not (= m reply)) (answers m p)))
(define-fun refer.refers ((m Reply) (p Id) (n Id)) Bool
  (ite (= m reply) (and (= p self) (= n key)) (refers m p n)))
(define-fun refer.leads-on ((m Reply)) Bool (ite (= m reply) has-closer (leads-on m)))

(define-fun arrives () Bool (forall ((x Id)) (= (named x) (names reply x))))

(define-fun do-learn () Bool
  (and learn (refers reply peer self) arrives (= has-closer (leads-on reply))))

(define-fun peer-has-answered () Bool (and (answers reply peer) arrives))

; What is assumed of failures, in the next three steps: each leaves the principal in the ring, and
; leaves every other member a live entry.
(define-fun keeps-a-live-entry ((n Id)) Bool
  (=> (and (each.members n) (not (= n principal)))
      (exists ((x Id)) (and (each.lists n x) (each.members x)))))

; The peer may have stopped while its reply was in flight.
(define-fun do-adopt () Bool
  (and adopt peer-has-answered (=> (outlives reply) (keeps-a-live-entry self))))

; A request to a member fails only by a false timeout.
(define-fun do-remove () Bool
  (and remove (=> (members peer) (and (not (= peer principal)) (keeps-a-live-entry self)))))

(define-fun do-stop () Bool
  (and stop (not (= self principal)) (forall ((n Id)) (=> (lists n self) (keeps-a-live-entry n)))))
(define-fun stop.outlives ((m Reply)) Bool (or (outlives m) (answers m self)))
