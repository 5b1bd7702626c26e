; What one host may do with one record in one step. The solver reads this file, and so does the tie,
; which evaluates it on each step of the machine. A name that ends in + is the state after the step.
;
; Views of the ring never appear: any host may ask any other, and any host may acknowledge.

(declare-sort Version 0)
(declare-fun below (Version Version) Bool)
(declare-sort Host 0)
(declare-sort Request 0)
; Any `copies` distinct hosts. Nothing else is said of it, so the proof holds for every `copies`.
(declare-sort Quorum 0)
(declare-fun in (Host Quorum) Bool)

; The version on its disk.
(declare-fun has (Version) Bool)
(declare-fun has+ (Version) Bool)
; The requests that it has sent since it last acknowledged the record itself.
(declare-fun awaits (Request) Bool)
(declare-fun awaits+ (Request) Bool)
; The acknowledgements that it has got, and those of them that answered such a request.
(declare-fun heard (Host Version) Bool)
(declare-fun heard+ (Host Version) Bool)
(declare-fun counts (Host Version) Bool)
(declare-fun counts+ (Host Version) Bool)

; What the step is about.
(declare-const version Version)
(declare-const request Request)
(declare-const peer Host)
(declare-const quorum Quorum)

(define-fun same-disk () Bool (forall ((v Version)) (= (has+ v) (has v))))
(define-fun no-new-request () Bool (forall ((r Request)) (=> (awaits+ r) (awaits r))))
(define-fun no-new-acknowledgement () Bool
  (forall ((g Host) (v Version))
    (and (=> (heard+ g v) (heard g v)) (=> (counts+ g v) (counts g v)))))

; It forgets any of its requests and acknowledgements, as in a restart. Each step may do that too.
(define-fun forget () Bool (and same-disk no-new-request no-new-acknowledgement))

(define-fun supersedes () Bool (forall ((v Version)) (=> (has v) (below v version))))

; It takes a version (REC-8).
(define-fun take () Bool
  (and supersedes (forall ((v Version)) (= (has+ v) (= v version)))
       no-new-request no-new-acknowledgement))

; It sends a `store` or an `offer`.
(define-fun send () Bool
  (and same-disk no-new-acknowledgement
       (forall ((r Request)) (=> (awaits+ r) (or (awaits r) (= r request))))))

(define-fun is-on-disk () Bool (exists ((v Version)) (and (has v) (not (below v version)))))

(define-fun discards () Bool
  (and (forall ((r Request)) (not (awaits+ r)))
       (forall ((g Host) (v Version)) (not (counts+ g v)))))

; It answers `ok` (STORE-3, REPAIR-5).
(define-fun acknowledge () Bool (and is-on-disk discards forget))

; It gets an `ok`.
(define-fun hear () Bool
  (and same-disk no-new-request
       (forall ((g Host) (v Version))
         (and (=> (heard+ g v) (or (heard g v) (and (= g peer) (= v version))))
              (=> (counts+ g v) (or (counts g v) (and (= g peer) (= v version) (awaits request))))))))

; As the origin, it gets a holder's receipt from a relay. That counts for no drop.
(define-fun read-receipt () Bool
  (and same-disk no-new-request
       (forall ((g Host) (v Version))
         (and (=> (heard+ g v) (or (heard g v) (and (= g peer) (= v version))))
              (=> (counts+ g v) (counts g v))))))

(define-fun handed-over () Bool (forall ((g Host)) (=> (in g quorum) (counts g version))))

; It drops its version (REPAIR-4).
(define-fun drop () Bool
  (and handed-over (forall ((v Version)) (and (= (has v) (= v version)) (not (has+ v))))
       no-new-request no-new-acknowledgement))

(define-fun enough-have-it () Bool (forall ((g Host)) (=> (in g quorum) (heard g version))))

; As the origin, it calls a version stored (PUB-3).
(define-fun call-stored () Bool (and enough-have-it forget))

; It loses its disk. What it has then is left open, so an old backup is such a loss.
(define-fun lose () Bool (and no-new-request no-new-acknowledgement))
