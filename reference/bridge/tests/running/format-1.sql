-- A dump of the database that tagring 0.1 wrote in these tests' rig, and was killed over.
-- Ports, times and the hashes of URIs are in braces.
PRAGMA foreign_keys = OFF;
PRAGMA application_id = 1952936546;
PRAGMA user_version = 1;
PRAGMA journal_mode = WAL;
BEGIN TRANSACTION;
CREATE TABLE actors (
    id TEXT PRIMARY KEY, page TEXT, inbox TEXT, shared_inbox TEXT, objection TEXT, fetched INTEGER NOT NULL
) STRICT;
INSERT INTO "actors" VALUES('http://localhost:{home}/users/fan','http://localhost:{home}/@fan','http://localhost:{home}/users/fan/inbox','http://localhost:{home}/inbox',NULL,{now});
INSERT INTO "actors" VALUES('http://localhost:{home}/users/localhost','http://localhost:{home}/@localhost','http://localhost:{home}/users/localhost/inbox','http://localhost:{home}/inbox',NULL,{now});
INSERT INTO "actors" VALUES('http://localhost:{home}/users/eve','http://localhost:{home}/@eve','http://localhost:{home}/users/eve/inbox','http://localhost:{home}/inbox',NULL,{now});
INSERT INTO "actors" VALUES('http://localhost:{home}/users/ann','http://localhost:{home}/@ann','http://localhost:{home}/users/ann/inbox','http://localhost:{home}/inbox',NULL,{now});
INSERT INTO "actors" VALUES('http://LOCALHOST:{third}/users/cy','http://LOCALHOST:{third}/@cy','http://LOCALHOST:{third}/users/cy/inbox','http://LOCALHOST:{third}/inbox',NULL,{now});
CREATE TABLE announces (
    hash TEXT NOT NULL, local TEXT NOT NULL, inbox TEXT NOT NULL, uri TEXT NOT NULL, version INTEGER NOT NULL,
    PRIMARY KEY (hash, local, inbox)
) STRICT;
INSERT INTO "announces" VALUES('{hash bo/posts/closed}','{"Tag":{"spelling":"cats","tag":"cats"}}','http://localhost:{home}/inbox','http://localhost:{away}/users/bo/posts/closed',{now});
INSERT INTO "announces" VALUES('{hash eve/posts/1}','{"Tag":{"spelling":"cats","tag":"cats"}}','http://localhost:{home}/inbox','http://localhost:{home}/users/eve/posts/1',{now});
INSERT INTO "announces" VALUES('{hash ann/posts/1}','{"Tag":{"spelling":"cats","tag":"cats"}}','http://localhost:{home}/inbox','http://localhost:{home}/users/ann/posts/1',{now});
INSERT INTO "announces" VALUES('{hash ann/posts/closed}','{"Tag":{"spelling":"cats","tag":"cats"}}','http://localhost:{home}/inbox','http://localhost:{home}/users/ann/posts/closed',{now});
INSERT INTO "announces" VALUES('{hash bo/posts/waiting}','{"Tag":{"spelling":"cats","tag":"cats"}}','http://localhost:{home}/inbox','http://localhost:{away}/users/bo/posts/waiting',{now});
CREATE TABLE backfills (
    tag TEXT NOT NULL, server TEXT NOT NULL, posts INTEGER NOT NULL, PRIMARY KEY (tag, server)
) STRICT;
CREATE TABLE bridge (url TEXT NOT NULL, events_cursor TEXT) STRICT;
INSERT INTO "bridge" VALUES('http://localhost:{bridge}','5');
CREATE TABLE findings (
    hash TEXT PRIMARY KEY, uri TEXT NOT NULL, author TEXT NOT NULL, page TEXT,
    tags TEXT NOT NULL, refusal TEXT, checked INTEGER NOT NULL
) STRICT;
INSERT INTO "findings" VALUES('{hash bo/posts/closed}','http://localhost:{away}/users/bo/posts/closed','http://localhost:{away}/users/bo',NULL,'["cats"]',NULL,{now});
INSERT INTO "findings" VALUES('{hash eve/posts/1}','http://localhost:{home}/users/eve/posts/1','http://localhost:{home}/users/eve',NULL,'["cats"]',NULL,{now});
INSERT INTO "findings" VALUES('{hash ann/posts/1}','http://localhost:{home}/users/ann/posts/1','http://localhost:{home}/users/ann',NULL,'["cats"]',NULL,{now});
INSERT INTO "findings" VALUES('{hash ann/posts/closed}','http://localhost:{home}/users/ann/posts/closed','http://localhost:{home}/users/ann',NULL,'["cats"]',NULL,{now});
INSERT INTO "findings" VALUES('{hash bo/posts/waiting}','http://localhost:{away}/users/bo/posts/waiting','http://localhost:{away}/users/bo',NULL,'["cats"]',NULL,{now});
CREATE TABLE follows (
    actor TEXT NOT NULL, local TEXT NOT NULL, tag TEXT, server TEXT NOT NULL,
    id TEXT NOT NULL, object TEXT NOT NULL,  -- of the Follow, as they came
    state TEXT NOT NULL CHECK (state IN ('subscribing', 'accepting', 'accepted')),
    back TEXT CHECK (back IN ('asked', 'accepted', 'rejected')),  -- our Follow in return
    since INTEGER NOT NULL,
    PRIMARY KEY (actor, local)
) STRICT;
INSERT INTO "follows" VALUES('http://localhost:{home}/users/fan','{"Tag":{"spelling":"cats","tag":"cats"}}','cats','http://localhost:{home}','http://localhost:{home}/activities/0','http://localhost:{bridge}/tags/cats','accepted',NULL,{now});
INSERT INTO "follows" VALUES('http://localhost:{home}/users/fan','{"Tag":{"spelling":"猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫","tag":"猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫"}}','猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫','http://localhost:{home}','http://localhost:{home}/activities/1','http://localhost:{bridge}/tags/%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB','accepted',NULL,{now});
INSERT INTO "follows" VALUES('http://localhost:{home}/users/localhost','"Relay"',NULL,'http://localhost:{home}','http://localhost:{home}/activities/2','http://localhost:{bridge}/actor','accepted','asked',{now});
INSERT INTO "follows" VALUES('http://LOCALHOST:{third}/users/cy','{"Tag":{"spelling":"owls","tag":"owls"}}','owls','http://localhost:{third}','http://LOCALHOST:{third}/activities/6','http://localhost:{bridge}/tags/owls','accepted',NULL,{now});
CREATE TABLE jobs (
    key TEXT PRIMARY KEY, lane TEXT NOT NULL, job TEXT NOT NULL, background INTEGER NOT NULL,
    due INTEGER NOT NULL, expires INTEGER,
    generation INTEGER NOT NULL DEFAULT (random()),  -- changes when a job is asked for again while it runs
    doubts INTEGER NOT NULL DEFAULT 0,               -- answers that may have been a proxy's
    failures INTEGER NOT NULL DEFAULT 0, fault TEXT
) STRICT;
INSERT INTO "jobs" VALUES('subscriptions','node','"Subscriptions"',0,{later},NULL,6189484039479954818,0,0,NULL);
INSERT INTO "jobs" VALUES('recheck http://localhost:{home}/users/eve/posts/1','fetch http://localhost:{home}','{"Recheck":"http://localhost:{home}/users/eve/posts/1"}',1,{later},NULL,-5022635133106081997,0,0,NULL);
INSERT INTO "jobs" VALUES('recheck http://localhost:{home}/users/ann/posts/1','fetch http://localhost:{home}','{"Recheck":"http://localhost:{home}/users/ann/posts/1"}',1,{later},NULL,2033748825232935914,0,0,NULL);
INSERT INTO "jobs" VALUES('recheck http://localhost:{home}/users/ann/posts/closed','fetch http://localhost:{home}','{"Recheck":"http://localhost:{home}/users/ann/posts/closed"}',1,{later},NULL,388283980619061397,0,0,NULL);
INSERT INTO "jobs" VALUES('announce http://localhost:{away}/users/bo/posts/waiting {now} http://localhost:{bridge}/tags/cats http://localhost:{home}/inbox','deliver http://localhost:{home}','{"Deliver":{"inbox":"http://localhost:{home}/inbox","from":{"Tag":{"spelling":"cats","tag":"cats"}},"message":{"Announce":{"uri":"http://localhost:{away}/users/bo/posts/waiting","version":{now}}}}}',0,{now},{later},3038894309403721772,0,0,NULL);
CREATE TABLE journal (
    subject TEXT NOT NULL, verified INTEGER NOT NULL, time INTEGER NOT NULL, text TEXT NOT NULL,
    PRIMARY KEY (subject, verified)
) STRICT;
INSERT INTO "journal" VALUES('http://localhost:{home}/users/fan',1,{now},'follows http://localhost:{bridge}/tags/%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB%E7%8C%AB');
INSERT INTO "journal" VALUES('http://localhost:{home}/users/localhost',1,{now},'follows http://localhost:{bridge}/actor');
INSERT INTO "journal" VALUES('http://localhost:{away}/users/bo/posts/closed',1,{now},'announced under #cats');
INSERT INTO "journal" VALUES('http://localhost:{home}/users/eve/posts/1',1,{now},'announced under #cats');
INSERT INTO "journal" VALUES('http://localhost:{home}/users/ann/posts/1',1,{now},'announced under #cats');
INSERT INTO "journal" VALUES('http://localhost:{home}/users/ann/posts/closed',1,{now},'announced under #cats');
INSERT INTO "journal" VALUES('http://LOCALHOST:{third}/users/cy',1,{now},'follows http://localhost:{bridge}/tags/owls');
INSERT INTO "journal" VALUES('http://localhost:{away}/users/bo/posts/waiting',1,{now},'announced under #cats');
CREATE TABLE keys (
    id TEXT NOT NULL, owner TEXT NOT NULL REFERENCES actors ON DELETE CASCADE, pem TEXT NOT NULL,
    PRIMARY KEY (id, owner)
) STRICT;
INSERT INTO "keys" VALUES('http://localhost:{home}/users/fan/main-key','http://localhost:{home}/users/fan','-----BEGIN PUBLIC KEY-----
MIIBIjANBgkqhkiG9w0BAQEFAAOCAQ8AMIIBCgKCAQEAwYqAfen4Js4yVTUBICayLBRfq/3B6D/OO+j5BQlGgkuuwgL2RqhE1b3W+9rZ2maKob2rQKDV5hALOl8IrlSBlAJ/HaC30AgeNeWxzYcU615o2/EI5L12PQIddEsgmVGR8P1FXE7CyjGBmN/u9wlxE15axTC7CyhyBfdFS+wNJAMB1sWZICIjqtUBQk8v+kdnLeziNqacMWi1ksS3TZzArL9uiE7uYa5s0LA7x7FXNjGc6Bs6G7XSigJuTmGBpruNKAwQaYm/BSR+HOTy1sNdsR3bvs07FhmeTHLpjxHqWZw1dXpQAeUIDjCDJetgDda2TiCfNSytbJX2HAroi0/9RQIDAQAB
-----END PUBLIC KEY-----');
INSERT INTO "keys" VALUES('http://localhost:{home}/users/localhost/main-key','http://localhost:{home}/users/localhost','-----BEGIN PUBLIC KEY-----
MIIBIjANBgkqhkiG9w0BAQEFAAOCAQ8AMIIBCgKCAQEAwYqAfen4Js4yVTUBICayLBRfq/3B6D/OO+j5BQlGgkuuwgL2RqhE1b3W+9rZ2maKob2rQKDV5hALOl8IrlSBlAJ/HaC30AgeNeWxzYcU615o2/EI5L12PQIddEsgmVGR8P1FXE7CyjGBmN/u9wlxE15axTC7CyhyBfdFS+wNJAMB1sWZICIjqtUBQk8v+kdnLeziNqacMWi1ksS3TZzArL9uiE7uYa5s0LA7x7FXNjGc6Bs6G7XSigJuTmGBpruNKAwQaYm/BSR+HOTy1sNdsR3bvs07FhmeTHLpjxHqWZw1dXpQAeUIDjCDJetgDda2TiCfNSytbJX2HAroi0/9RQIDAQAB
-----END PUBLIC KEY-----');
INSERT INTO "keys" VALUES('http://localhost:{home}/users/eve/main-key','http://localhost:{home}/users/eve','-----BEGIN PUBLIC KEY-----
MIIBIjANBgkqhkiG9w0BAQEFAAOCAQ8AMIIBCgKCAQEAwYqAfen4Js4yVTUBICayLBRfq/3B6D/OO+j5BQlGgkuuwgL2RqhE1b3W+9rZ2maKob2rQKDV5hALOl8IrlSBlAJ/HaC30AgeNeWxzYcU615o2/EI5L12PQIddEsgmVGR8P1FXE7CyjGBmN/u9wlxE15axTC7CyhyBfdFS+wNJAMB1sWZICIjqtUBQk8v+kdnLeziNqacMWi1ksS3TZzArL9uiE7uYa5s0LA7x7FXNjGc6Bs6G7XSigJuTmGBpruNKAwQaYm/BSR+HOTy1sNdsR3bvs07FhmeTHLpjxHqWZw1dXpQAeUIDjCDJetgDda2TiCfNSytbJX2HAroi0/9RQIDAQAB
-----END PUBLIC KEY-----');
INSERT INTO "keys" VALUES('http://localhost:{home}/users/ann/main-key','http://localhost:{home}/users/ann','-----BEGIN PUBLIC KEY-----
MIIBIjANBgkqhkiG9w0BAQEFAAOCAQ8AMIIBCgKCAQEAwYqAfen4Js4yVTUBICayLBRfq/3B6D/OO+j5BQlGgkuuwgL2RqhE1b3W+9rZ2maKob2rQKDV5hALOl8IrlSBlAJ/HaC30AgeNeWxzYcU615o2/EI5L12PQIddEsgmVGR8P1FXE7CyjGBmN/u9wlxE15axTC7CyhyBfdFS+wNJAMB1sWZICIjqtUBQk8v+kdnLeziNqacMWi1ksS3TZzArL9uiE7uYa5s0LA7x7FXNjGc6Bs6G7XSigJuTmGBpruNKAwQaYm/BSR+HOTy1sNdsR3bvs07FhmeTHLpjxHqWZw1dXpQAeUIDjCDJetgDda2TiCfNSytbJX2HAroi0/9RQIDAQAB
-----END PUBLIC KEY-----');
INSERT INTO "keys" VALUES('http://LOCALHOST:{third}/users/cy/main-key','http://LOCALHOST:{third}/users/cy','-----BEGIN PUBLIC KEY-----
MIIBIjANBgkqhkiG9w0BAQEFAAOCAQ8AMIIBCgKCAQEAwYqAfen4Js4yVTUBICayLBRfq/3B6D/OO+j5BQlGgkuuwgL2RqhE1b3W+9rZ2maKob2rQKDV5hALOl8IrlSBlAJ/HaC30AgeNeWxzYcU615o2/EI5L12PQIddEsgmVGR8P1FXE7CyjGBmN/u9wlxE15axTC7CyhyBfdFS+wNJAMB1sWZICIjqtUBQk8v+kdnLeziNqacMWi1ksS3TZzArL9uiE7uYa5s0LA7x7FXNjGc6Bs6G7XSigJuTmGBpruNKAwQaYm/BSR+HOTy1sNdsR3bvs07FhmeTHLpjxHqWZw1dXpQAeUIDjCDJetgDda2TiCfNSytbJX2HAroi0/9RQIDAQAB
-----END PUBLIC KEY-----');
CREATE TABLE lanes (
    name TEXT PRIMARY KEY, size INTEGER NOT NULL,
    due INTEGER NOT NULL,  -- none of its jobs is due earlier
    resume INTEGER NOT NULL DEFAULT 0, failures INTEGER NOT NULL DEFAULT 0, fault TEXT
) STRICT;
INSERT INTO "lanes" VALUES('node',1,{later},{now},0,NULL);
INSERT INTO "lanes" VALUES('fetch http://localhost:{home}',3,{later},{now},0,NULL);
INSERT INTO "lanes" VALUES('deliver http://localhost:{home}',1,{now},0,0,NULL);
CREATE TABLE listings (
    hash TEXT NOT NULL, tag TEXT NOT NULL, origin TEXT NOT NULL, version INTEGER NOT NULL,
    owed TEXT CHECK (owed IN ('all', 'relay')), arrived INTEGER NOT NULL,
    PRIMARY KEY (hash, tag, origin)
) STRICT;
INSERT INTO "listings" VALUES('{hash eve/posts/1}','cats','localhost',{now},NULL,{now});
INSERT INTO "listings" VALUES('{hash ann/posts/1}','cats','localhost',{now},NULL,{now});
INSERT INTO "listings" VALUES('{hash ann/posts/closed}','cats','localhost',{now},NULL,{now});
INSERT INTO "listings" VALUES('{hash bo/posts/closed}','cats','localhost',{now},NULL,{now});
INSERT INTO "listings" VALUES('{hash bo/posts/waiting}','cats','localhost',{now},NULL,{now});
CREATE TABLE posts (
    uri TEXT PRIMARY KEY,
    author TEXT NOT NULL,
    written INTEGER NOT NULL,             -- of the newest version seen
    revision INTEGER NOT NULL DEFAULT 0,  -- counts changes, so that a slow fetch undoes none
    tags TEXT NOT NULL DEFAULT '[]',      -- what the post asks for
    wanted TEXT NOT NULL DEFAULT '[]',    -- of those, what its author has consented to
    sent TEXT NOT NULL DEFAULT '[]',      -- what the node may have listed it under
    first_seen INTEGER NOT NULL,
    changed INTEGER NOT NULL
) STRICT;
INSERT INTO "posts" VALUES('http://localhost:{home}/users/eve/posts/1','http://localhost:{home}/users/eve',1735689600000,1,'["cats"]','["cats"]','["cats"]',{now},{now});
INSERT INTO "posts" VALUES('http://localhost:{home}/users/ann/posts/1','http://localhost:{home}/users/ann',1735689600000,1,'["cats"]','["cats"]','["cats"]',{now},{now});
INSERT INTO "posts" VALUES('http://localhost:{home}/users/ann/posts/closed','http://localhost:{home}/users/ann',1735689600000,1,'["cats"]','["cats"]','["cats"]',{now},{now});
CREATE TABLE retractions (
    hash TEXT NOT NULL, tag TEXT NOT NULL, origin TEXT NOT NULL, version INTEGER NOT NULL, arrived INTEGER NOT NULL,
    PRIMARY KEY (hash, tag, origin)
) STRICT;
CREATE TABLE subscribed (tag TEXT PRIMARY KEY) STRICT;
INSERT INTO "subscribed" VALUES('cats');
INSERT INTO "subscribed" VALUES('猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫猫');
INSERT INTO "subscribed" VALUES('owls');
CREATE INDEX keys_by_owner ON keys (owner);
CREATE INDEX posts_by_author ON posts (author);
CREATE INDEX follows_by_tag ON follows (tag);
CREATE INDEX follows_by_server ON follows (server);
CREATE INDEX jobs_in_order ON jobs (lane, background, due);
CREATE TRIGGER job_added AFTER INSERT ON jobs BEGIN
    INSERT INTO lanes (name, size, due) VALUES (new.lane, 1, new.due)
    ON CONFLICT DO UPDATE SET size = size + 1, due = min(due, excluded.due);
END;
CREATE TRIGGER job_moved AFTER UPDATE OF due ON jobs BEGIN
    UPDATE lanes SET due = min(due, new.due) WHERE name = new.lane;
END;
CREATE TRIGGER job_removed AFTER DELETE ON jobs BEGIN
    UPDATE lanes SET size = size - 1 WHERE name = old.lane;
    DELETE FROM lanes WHERE name = old.lane AND size = 0;
END;
COMMIT;
