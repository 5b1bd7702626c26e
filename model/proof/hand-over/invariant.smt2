; Each definition but the last holds at the start, and after any step from a state in which all hold.

(define-fun later-is-an-order () Bool
  (and (forall ((h Host)) (not (later h h)))
       (forall ((f Host) (g Host) (h Host)) (=> (and (later f g) (later g h)) (later f h)))))

(define-fun oks-come-from-acknowledgers () Bool
  (forall ((h Host) (g Host) (v Version) (r Request))
    (=> (and (covers v) (or (oks r g v) (heard-by h g v))) (acknowledgers g))))

(define-fun an-ok-that-counts-is-later () Bool
  (forall ((h Host) (g Host) (v Version) (r Request))
    (=> (and (covers v) (or (counted-by h g v) (and (awaited h r) (oks r g v)))) (later g h))))

(define-fun keepers-are-the-latest () Bool
  (forall ((g Host) (h Host)) (=> (and (keepers h) (later g h)) (keepers g))))

(define-fun keepers-have-it-or-lost-it () Bool
  (forall ((h Host))
    (=> (keepers h) (or (lost h) (exists ((v Version)) (and (disks h v) (covers v)))))))

(define-fun all-or-a-quorum-are-keepers () Bool
  (or (forall ((h Host)) (=> (acknowledgers h) (keepers h)))
      (exists ((q Quorum)) (forall ((h Host)) (=> (in h q) (keepers h))))))

(define-fun stored-needs-a-quorum () Bool
  (=> stored (exists ((q Quorum)) (forall ((h Host)) (=> (in h q) (acknowledgers h))))))

; This follows from the others: `copies` hosts each have a stored version or a higher one, or lost a disk.
(define-fun goal () Bool
  (=> stored
      (exists ((q Quorum))
        (forall ((h Host))
          (=> (in h q) (or (lost h) (exists ((v Version)) (and (disks h v) (covers v)))))))))
