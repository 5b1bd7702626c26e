; Each definition but the last holds at the start, and after any step from a state in which all hold.

(define-fun the-principal-is-a-member () Bool (members principal))

(define-fun no-list-holds-its-owner () Bool (forall ((n Id)) (not (lists n n))))

(define-fun other-members-have-a-live-entry () Bool
  (forall ((n Id))
    (=> (and (members n) (not (= n principal))) (exists ((x Id)) (and (lists n x) (members x))))))

(define-fun no-list-skips-the-principal () Bool
  (forall ((n Id) (x Id)) (=> (and (lists n x) (between n principal x)) (lists n principal))))

(define-fun answers-come-from-members () Bool
  (forall ((m Reply) (p Id)) (=> (answers m p) (or (members p) (outlives m)))))

(define-fun no-answer-skips-the-principal () Bool
  (forall ((m Reply) (p Id) (x Id))
    (=> (and (answers m p) (names m x) (between p principal x)) (names m principal))))

(define-fun no-referral-skips-the-principal () Bool
  (forall ((m Reply) (p Id) (n Id) (x Id))
    (=> (and (refers m p n) (names m x) (not (= x n)) (between n principal x)) (names m principal))))

(define-fun only-the-principal-refers-to-nobody () Bool
  (forall ((m Reply) (p Id) (n Id))
    (=> (and (refers m p n) (not (leads-on m)) (forall ((x Id)) (=> (names m x) (= x n))))
        (= p principal))))

; This follows from the others: each member has a live entry that is the principal, or nearer to it.
(define-fun goal () Bool
  (forall ((n Id))
    (=> (and (members n) (not (= n principal)))
        (exists ((x Id))
          (and (lists n x) (members x) (or (= x principal) (between n x principal)))))))
