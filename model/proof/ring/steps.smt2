; What one position may do in one step. The solver reads this file, and so does the tie, which
; evaluates it on each step of the machine. A name that ends in + is the state after the step.

(declare-sort Id 0)
(declare-fun below (Id Id) Bool)

; Whether x lies in (a, b), clockwise (RING-1).
(define-fun between ((a Id) (x Id) (b Id)) Bool
  (ite (below a b) (and (below a x) (below x b)) (or (below a x) (below x b))))

; The position. Its list is a set, since RING-2 fixes the order. A joiner's list is its entrances.
(declare-const self Id)
(declare-const member Bool)
(declare-const member+ Bool)
(declare-fun list (Id) Bool)
(declare-fun list+ (Id) Bool)

; The exchange that the step is about: the other position, and the successors or the `beyond` of the reply.
(declare-const peer Id)
(declare-fun named (Id) Bool)
; For a referral: what was looked up, and whether `closer` has an entry.
(declare-const key Id)
(declare-const has-closer Bool)

(define-fun stays () Bool
  (and (= member+ member) (forall ((x Id)) (= (list+ x) (list x)))))

; It answers `neighbours` or `notify` (RING-4).
(define-fun answer () Bool
  (and member stays (forall ((x Id)) (= (named x) (list x)))))

; It answers `lookup` (LOOK-1, LOOK-2).
(define-fun refer () Bool
  (and member stays
       (forall ((x Id)) (= (named x) (and (list x) (not (between self x key)))))
       (forall ((x Id)) (=> (and (list x) (between self x key)) has-closer))))

(define-fun referrer-is-entrance () Bool
  (and (not has-closer) (forall ((x Id)) (=> (named x) (= x self)))))

(define-fun entrance ((x Id)) Bool
  (and (not (= x self)) (or (list x) (named x) (and (= x peer) referrer-is-entrance))))

; A joiner takes entrances from a referral, and keeps any number of the nearest (RING-18).
(define-fun learn () Bool
  (and (not member) (not member+)
       (forall ((y Id))
         (=> (list+ y)
             (and (entrance y)
                  (forall ((x Id)) (=> (and (between self x y) (entrance x)) (list+ x))))))))

(define-fun passes-no-entry () Bool
  (forall ((x Id)) (=> (list x) (not (between self x peer)))))

; It adopts a peer, with any number of the nearest entries of that peer's list (RING-2, RING-3).
(define-fun adopt () Bool
  (and member+ (not (= peer self)) (or member (list peer)) passes-no-entry (list+ peer)
       (forall ((y Id))
         (=> (and (list+ y) (not (= y peer)))
             (and (named y) (between peer y self)
                  (forall ((x Id)) (=> (and (named x) (between peer x y)) (list+ x))))))))

; It removes a peer whose request has failed (RING-10).
(define-fun remove () Bool
  (and (= member+ member) (forall ((x Id)) (= (list+ x) (and (list x) (not (= x peer)))))))

; It crashes, leaves or is given up. It may join again later.
(define-fun stop () Bool
  (and (not member+) (forall ((x Id)) (not (list+ x)))))

; It becomes a member that is alone (RING-6, RING-17). The proof has this only as its start.
(define-fun found () Bool
  (and (not member) member+ (forall ((x Id)) (not (list+ x)))))
