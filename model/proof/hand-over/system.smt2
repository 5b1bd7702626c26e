; Any number of hosts, versions and requests, which may be late, lost or repeated.
;
; `do-STEP` says when the network allows a step. After it, a relation R is `STEP.R` if that is
; defined, or else `each.R`, or else as it was.

; The host that takes the step.
(declare-const self Host)

(declare-fun disks (Host Version) Bool)
(declare-fun awaited (Host Request) Bool)
(declare-fun heard-by (Host Host Version) Bool)
(declare-fun counted-by (Host Host Version) Bool)
; The `ok`s that have been given to each request.
(declare-fun oks (Request Host Version) Bool)
(declare-fun lost (Host) Bool)

; The proof follows any one version. The rest is history, which no host can read.
(declare-const followed Version)
(define-fun covers ((v Version)) Bool (not (below v followed)))
(declare-const stored Bool)
; The hosts that have acknowledged that version or a higher one, and who did so more lately than who.
(declare-fun acknowledgers (Host) Bool)
(declare-fun later (Host Host) Bool)
; The latest acknowledgers, none of which has dropped it since.
(declare-fun keepers (Host) Bool)

(assert (forall ((v Version)) (= (has v) (disks self v))))
(assert (forall ((r Request)) (= (awaits r) (awaited self r))))
(assert (forall ((g Host) (v Version))
  (and (= (heard g v) (heard-by self g v)) (= (counts g v) (counted-by self g v)))))
(define-fun each.disks ((h Host) (v Version)) Bool (ite (= h self) (has+ v) (disks h v)))
(define-fun each.awaited ((h Host) (r Request)) Bool (ite (= h self) (awaits+ r) (awaited h r)))
(define-fun each.heard-by ((h Host) (g Host) (v Version)) Bool
  (ite (= h self) (heard+ g v) (heard-by h g v)))
(define-fun each.counted-by ((h Host) (g Host) (v Version)) Bool
  (ite (= h self) (counts+ g v) (counted-by h g v)))

; Nobody has acknowledged anything.
(define-fun start () Bool
  (and (not stored)
       (forall ((h Host) (g Host) (v Version) (r Request))
         (not (or (heard-by h g v) (counted-by h g v) (oks r g v)
                  (acknowledgers h) (later g h) (keepers h))))))

(define-fun do-forget () Bool forget)

(define-fun do-take () Bool take)

; The request is a new one.
(define-fun do-send () Bool (and send (forall ((g Host) (v Version)) (not (oks request g v)))))

(define-fun do-acknowledge () Bool acknowledge)
(define-fun is-latest ((h Host)) Bool (and (= h self) (covers version)))
(define-fun acknowledge.oks ((r Request) (g Host) (v Version)) Bool
  (or (oks r g v) (and (= r request) (= g self) (= v version))))
(define-fun acknowledge.acknowledgers ((h Host)) Bool (or (acknowledgers h) (is-latest h)))
(define-fun acknowledge.later ((g Host) (h Host)) Bool
  (and (not (is-latest h)) (or (is-latest g) (later g h))))
(define-fun acknowledge.keepers ((h Host)) Bool (or (keepers h) (is-latest h)))

(define-fun do-hear () Bool (and hear (oks request peer version)))

; A relay cannot forge a receipt. It may pass on that of any `ok` to any request, however old.
(define-fun do-read-receipt () Bool (and read-receipt (oks request peer version)))

(define-fun do-drop () Bool drop)
(define-fun drop.keepers ((h Host)) Bool
  (ite (and (keepers self) (covers version)) (later h self) (keepers h)))

(define-fun do-call-stored () Bool call-stored)
(define-fun call-stored.stored () Bool (or stored (covers version)))

(define-fun do-lose () Bool lose)
(define-fun lose.lost ((h Host)) Bool (or (lost h) (= h self)))
