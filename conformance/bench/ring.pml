/*
 * The ring models of `tagring check` at the level of messages, with crashes as the only fault.
 * It restates model/machine/src/ring/position.rs, lookup/route.rs and the checker's two fusions, so
 * it has the same states, and one more before the members are chosen. It asserts the same
 * invariants; that a host has one request outstanding holds here by construction.
 *
 *     spin -DMEMBERS=3 -DJOINS=2 -DCRASHES=1 -a ring.pml
 *
 * It takes 4 to 6 hosts, lists of length 2 and at most 2 crashes.
 * Hosts are numbered clockwise; a set of them is a bit mask.
 */

#define N (MEMBERS + JOINS)
#define NOBODY 7
#define ALL ((1 << N) - 1)
#define BIT(h) (1 << (h))
#define HAS(set, h) (((set) >> (h)) & 1)
/* How far `h` falls short of `key`. A host at the key is a whole turn short. */
#define SHORT(h, key) (((key) + N - 1 - (h)) % N)
#define BETWEEN(h, from, to) ((h) != NOBODY && SHORT(h, to) < SHORT(from, to))

/* What a host's one exchange is for. LATE is the `notify` of a host that has crashed since. */
#define IDLE 0
#define ROUTING 1
#define NOTIFYING 2
#define CHECKING 3
#define LATE 4
/* Where that exchange stands. */
#define REQUEST 0
#define REPLY 1
#define FAILURE 2

typedef Host {
    unsigned up : 1;
    unsigned joined : 1;
    unsigned pred : 3;
    unsigned first : 3;
    unsigned second : 3;
    unsigned task : 3;
    unsigned peer : 3;
    unsigned stage : 2;
    /* The neighbourhood in a reply. */
    unsigned its_pred : 3;
    unsigned its_first : 3;
    unsigned its_second : 3;
    /* A route. `owners` also has the entrances that a joiner has yet to try. */
    unsigned nearest : 3;
    unsigned reached : 1;
    unsigned contacts : 7;
    unsigned candidates : 7;
    unsigned asked : 7;
    unsigned owners : 7
};

Host host[N];
byte choice, seeds, members, self_lookups, crashes;
bit beyond_zave;

/* Scratch space, which is no part of a state. */
hidden Host T;
hidden byte i, j, k, p, set, on_ring, best[8];

inline end_route(x) {
    x.nearest = 0; x.reached = 0; x.contacts = 0; x.candidates = 0; x.asked = 0
}

inline end_exchange(x) {
    x.task = IDLE; x.peer = 0; x.stage = REQUEST; x.its_pred = 0; x.its_first = 0; x.its_second = 0
}

inline wipe(x) {
    x.up = 0; x.joined = 0; x.pred = 0; x.first = 0; x.second = 0; x.owners = 0;
    end_route(x); end_exchange(x)
}

inline copy(x, from) {
    x.up = from.up; x.joined = from.joined; x.pred = from.pred; x.first = from.first;
    x.second = from.second; x.task = from.task; x.peer = from.peer; x.stage = from.stage;
    x.its_pred = from.its_pred; x.its_first = from.its_first; x.its_second = from.its_second;
    x.owners = from.owners
}

inline notify(x, whom) {
    x.task = NOTIFYING; x.peer = whom
}

inline stabilise(x) {
    p = (x.first != NOBODY -> x.first : x.pred);
    if :: p != NOBODY -> notify(x, p) :: else fi
}

/* Notifies the first of the owners. */
inline enter(x, h) {
    x.owners = x.owners & ~BIT(h);
    if
    :: x.owners ->
        p = h;
        do :: HAS(x.owners, p) -> break :: else -> p = (p + 1) % N od;
        x.owners = x.owners & ~BIT(p);
        notify(x, p)
    :: else
    fi
}

inline route(x, h) {
    do
    :: x.candidates ->
        p = h;
        do :: HAS(x.candidates, p) -> break :: else -> p = (p + N - 1) % N od;
        x.candidates = x.candidates & ~BIT(p);
        if :: !HAS(x.asked, p) -> break :: else fi
    :: !x.candidates && x.contacts ->
        p = 0;
        do :: HAS(x.contacts, p) -> break :: else -> p++ od;
        x.contacts = x.contacts & ~BIT(p);
        if :: !HAS(x.asked, p) -> break :: else fi
    :: else -> p = NOBODY; break
    od;
    if
    :: p != NOBODY -> x.task = ROUTING; x.peer = p; x.asked = x.asked | BIT(p)
    :: else -> end_route(x); end_exchange(x); enter(x, h)
    fi
}

/* Takes the referral of the host that was asked. */
inline learn(x, h, at) {
    k = 0;
    set = (BIT(at.first) | BIT(at.second)) & ALL;
    if :: BETWEEN(at.first, x.peer, h) -> k = BIT(at.first) :: else fi;
    if :: BETWEEN(at.second, x.peer, h) -> k = k | BIT(at.second) :: else fi;
    if
    :: x.nearest == NOBODY || SHORT(x.peer, h) < SHORT(x.nearest, h) ->
        x.nearest = x.peer; x.reached = (k == 0 || set != k)
    :: else
    fi;
    x.candidates = x.candidates | k;
    /* To a joiner, that host is an entrance only if it lists nobody else. */
    set = x.owners | (set & ~k) | (x.joined || !(set & ~BIT(h)) -> BIT(x.peer) : 0);
    x.owners = 0;
    k = (x.joined -> 1 : 4);
    for (j : 0 .. N - 1) {
        p = (h + j) % N;
        if :: k && HAS(set, p) -> x.owners = x.owners | BIT(p); k-- :: else fi;
        if
        :: x.reached && !BETWEEN(p, x.nearest, h) -> x.candidates = x.candidates & ~BIT(p)
        :: else
        fi
    };
    x.contacts = (x.reached -> 0 : x.contacts)
}

/* Takes the reply, or the failure, of a `notify` or a check. */
inline hear(x, h) {
    p = x.peer; j = x.its_pred; k = x.its_first;
    if
    :: x.task == CHECKING ->
        x.pred = (x.stage == FAILURE && x.pred == p -> NOBODY : x.pred);
        end_exchange(x)
    :: x.task == NOTIFYING && x.stage == FAILURE ->
        end_exchange(x);
        if
        :: !x.joined -> enter(x, h)
        :: x.joined && x.first == p -> x.first = x.second; x.second = NOBODY; stabilise(x)
        :: else
        fi
    :: else ->
        end_exchange(x);
        x.owners = 0;
        if
        :: x.first == p || x.first == NOBODY || BETWEEN(p, h, x.first) ->
            if :: x.first == p && BETWEEN(j, h, p) -> notify(x, j) :: else fi;
            x.joined = 1; x.first = p; x.second = (BETWEEN(k, p, h) -> k : NOBODY)
        :: else
        fi
    fi
}

/* The request of `h` arrives. So does its reply, unless that would change a neighbour. */
inline serve(x, h, at) {
    if
    :: x.task == ROUTING ->
        if :: at.joined -> learn(x, h, at) :: else fi;
        route(x, h)
    :: else ->
        if
        :: at.joined && x.task != CHECKING && (at.pred == NOBODY || BETWEEN(h, at.pred, x.peer)) ->
            at.pred = h
        :: else
        fi;
        if
        :: x.task == LATE -> end_exchange(x)
        :: else ->
            if
            :: at.joined ->
                x.stage = REPLY; x.its_pred = at.pred; x.its_first = at.first; x.its_second = at.second
            :: else -> x.stage = FAILURE
            fi;
            copy(T, x);
            hear(T, h);
            if
            :: T.joined == x.joined && T.pred == x.pred && T.first == x.first && T.second == x.second ->
                copy(x, T)
            :: else
            fi
        fi
    fi
}

/* Counts what the guards need. */
inline conclude() {
    members = 0; self_lookups = 0;
    for (i : 0 .. N - 1) {
        members = members | (host[i].joined << i);
        self_lookups = self_lookups + (host[i].joined && host[i].task == ROUTING)
    };
    skip
}

/* The hosts after `from` and before `to`. */
#define AFTER(h) (ALL & ~(BIT((h) + 1) - 1))
#define SKIPPED(from, to) \
    ((to) == NOBODY -> 0 : ((from) < (to) -> AFTER(from) & (BIT(to) - 1) : AFTER(from) | (BIT(to) - 1)))

inline invariants() {
    set = members;
    for (i : 0 .. N - 1) {
        if
        :: host[i].joined ->
            assert(host[i].pred != i && host[i].first != i);
            assert(host[i].second == NOBODY || BETWEEN(host[i].second, host[i].first, i));
            best[i] = (HAS(members, host[i].first) -> host[i].first : host[i].second);
            assert(MEMBERS <= 2 || beyond_zave || HAS(members, best[i]));
            set = set & ~SKIPPED(i, host[i].first) & ~SKIPPED(host[i].first, host[i].second)
        :: else
        fi
    };
    /* The principals. */
    k = 0;
    for (i : 0 .. N - 1) { k = k + HAS(set, i) };
    assert(beyond_zave || k + crashes >= MEMBERS);
    if
    :: MEMBERS > 2 && !beyond_zave ->
        set = members;
        do
        :: on_ring = set; set = 0; k = 0;
            for (i : 0 .. N - 1) {
                if :: HAS(on_ring, i) -> set = set | BIT(best[i]); k = k + (best[i] < i) :: else fi
            };
            if :: set == on_ring -> break :: else fi
        od;
        assert(k == 1)
    :: else
    fi
}

#define EMPTIED(x) (x.joined && !HAS(members, x.first) && !HAS(members, x.second))

inline crash(x, h) {
    crashes++;
    p = (x.task == NOTIFYING && x.stage == REQUEST -> x.peer : NOBODY);
    wipe(x);
    if :: p != NOBODY -> x.task = LATE; x.peer = p :: else fi;
    members = members & ~BIT(h);
    for (i : 0 .. N - 1) {
        copy(T, host[i]);
        if :: T.stage != REQUEST -> hear(T, i) :: else fi;
        beyond_zave = beyond_zave || EMPTIED(host[i]) || EMPTIED(T)
    }
}

inline start_route(x, h, from) {
    x.contacts = from; x.nearest = NOBODY; route(x, h)
}

/* Of the rotations of a choice of members, only the lowest is a start. */
inline start() {
    k = 0; j = 1;
    for (i : 0 .. N - 1) {
        k = k + HAS(choice, i);
        j = j && choice <= (((choice >> i) | (choice << (N - i))) & ALL)
    };
    if
    :: k == MEMBERS && j ->
        for (i : 0 .. CRASHES) { seeds = seeds | BIT(i * N / (CRASHES + 1)) };
        for (i : 0 .. N - 1) {
            host[i].up = 1; host[i].joined = HAS(choice, i);
            host[i].pred = NOBODY; host[i].first = NOBODY; host[i].second = NOBODY;
            for (j : 1 .. N - 1) {
                p = (i + j) % N;
                if
                :: host[i].joined && HAS(choice, p) ->
                    host[i].second =
                        (host[i].first != NOBODY && host[i].second == NOBODY -> p : host[i].second);
                    host[i].first = (host[i].first == NOBODY -> p : host[i].first);
                    host[i].pred = p
                :: else
                fi
            }
        };
        conclude()
    :: else
    fi
}

#define IS_IDLE(h) (host[h].up && host[h].task == IDLE)
#define SERVE(h) i = host[h].peer; serve(host[h], h, host[i])
#define SELF_LOOKUP(h, s) \
    :: d_step { \
        (s) <= CRASHES && (s) * N / (CRASHES + 1) != h && IS_IDLE(h) && host[h].joined && !self_lookups -> \
        start_route(host[h], h, BIT((s) * N / (CRASHES + 1))); SERVE(h); conclude() }
/* A timer fires as its request arrives, unless the host is alone. */
#define STEPS(h) \
    :: d_step { IS_IDLE(h) -> \
        if \
        :: host[h].joined -> stabilise(host[h]) \
        :: else -> start_route(host[h], h, seeds & ~BIT(h)) \
        fi; \
        if \
        :: host[h].task != IDLE && !(host[h].joined && host[h].first == NOBODY) -> SERVE(h) \
        :: else \
        fi; \
        conclude() } \
    :: d_step { IS_IDLE(h) && host[h].joined && host[h].pred != NOBODY -> \
        host[h].task = CHECKING; host[h].peer = host[h].pred; SERVE(h); conclude() } \
    SELF_LOOKUP(h, 0) SELF_LOOKUP(h, 1) SELF_LOOKUP(h, 2) \
    :: d_step { host[h].task != IDLE -> \
        if :: host[h].stage == REQUEST -> SERVE(h) :: else -> hear(host[h], h) fi; conclude() } \
    :: d_step { crashes < CRASHES && host[h].up && (members & seeds & ~BIT(h)) -> \
        crash(host[h], h); conclude() }

active proctype ring() {
    do
    :: atomic { !seeds; select (choice : 1 .. ALL); d_step { start(); choice = 0 } }
    /* A step of its own, so that each state is checked once. */
    :: d_step { seeds -> invariants(); skip }
    STEPS(0) STEPS(1) STEPS(2) STEPS(3)
#if N > 4
    STEPS(4)
#endif
#if N > 5
    STEPS(5)
#endif
    od
}
