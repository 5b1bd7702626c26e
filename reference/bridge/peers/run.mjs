// Three operators, each with a server, a bridge and a node. No account follows another server's.

import assert from "node:assert/strict";
import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

import { Fedify, PUBLIC_COLLECTION } from "./fedify.mjs";
import { Proxy, Site, run, tagring, until } from "./rig.mjs";
import { Snac } from "./snac.mjs";

const passed = (what) => console.log(`ok  ${what} (at ${Math.round(performance.now() / 1000)} s)`);
const proxy = new Proxy();

async function main() {
  const [a, b, f] = [
    await Site.start(proxy, "a.example", 1),
    await Site.start(proxy, "b.example", 2, ["--relay-tag", "#Cats"]),
    await Site.start(proxy, "f.example", 3),
  ];
  const [ann, bob, fay] = await Promise.all([
    Snac.start(proxy, "a.example", 8001, "ann"),
    Snac.start(proxy, "b.example", 8002, "bob"),
    Fedify.start(proxy, "f.example", 8003),
  ]);

  await ann.command("follow", "relay", `${a.url}/actor`);
  await bob.command("follow", "relay", `${b.url}/actor`);
  await bob.command("follow", "bob", "@dogs@tags.b.example");
  const relay = await fay.context.lookupObject(`${f.url}/actor`);
  const cats = await fay.context.lookupObject("@Cats@tags.f.example");
  await fay.follow(relay, PUBLIC_COLLECTION);
  const following = await fay.follow(cats);
  await until("Fedify's follow is accepted", () => fay.got("Accept", following.id.href));
  await until("bob's follow is accepted", () => bob.daemon.logged(`confirmed follow from ${b.url}/tags/dogs`));
  for (const site of [a, b, f]) {
    await until(`${site.url} is well`, async () => (await site.doctor()).every((one) => one.level === "ok"));
  }
  passed("snac and Fedify add their relays, and follow tags by WebFinger");

  const unlisted = await ann.post("hushed words #cats", "note_unlisted");
  const post = await ann.post("whiskers everywhere #Cats");
  const dog = await ann.post("muddy paws #dogs");
  assert.equal((await until("bob has the post", () => bob.find("whiskers everywhere"))).id, post);
  await until("bob has the tag's boost", () => bob.daemon.logged(`[bob] new 'Announce' ${b.url}/tags/dogs ${dog}`));
  passed("a post on one snac appears on the other, by the relay and by a tag's actor");
  const announce = await until("Fedify has the Announce", () => fay.got("Announce", post));
  assert.equal(announce.actor, cats.id.href);
  const outbox = [];
  for await (const item of fay.context.traverseCollection(await cats.getOutbox(fay.context))) outbox.push(item.objectId.href);
  assert.deepEqual(outbox, [post]);
  passed("Fedify verifies the Announce, and reads the tag's outbox");

  await a.says("not listed: the post is unlisted", unlisted);
  assert.deepEqual(await b.history("cats"), [post]);
  assert.ok(!(await bob.find("hushed words")) && !fay.got("Announce", unlisted));
  passed("an unlisted post reaches its own bridge and goes no further");

  const fays = await fay.post(relay, "purring along", "cats");
  assert.equal((await until("bob has Fedify's post", () => bob.find("purring along"))).id, fays);
  const fromFedify = proxy.seen.filter((one) => one.method === "POST" && one.host === "tags.f.example");
  assert.ok(fromFedify.length > 0 && fromFedify.every((one) => one.headers["signature-input"] && one.status === 202));
  passed("Fedify publishes a post, signed by RFC 9421, and snac shows it");

  await ann.delete(post);
  await fay.delete(relay, fays);
  await until("snac takes both Undos", () => [post, fays].every((id) => bob.daemon.logged(`Unboost for ${id}`)));
  await until("Fedify takes the Undo", () => fay.got("Undo", announce.id));
  assert.deepEqual(await b.history("cats"), []);
  passed("a deletion is undone, although snac does not tell its relay");

  await crashes(f, b, fay, bob, relay);
  await restores(f, fay, bob, relay);

  await fay.undo(cats, following);
  await f.says("follows of tags: 0");
  const direct = proxy.seen.filter((one) => one.method === "POST" && !one.host.startsWith("tags."));
  const senders = direct.map((one) => [one.host, one.headers.signature?.match(/keyId="https:\/\/([^/]+)/)[1]]);
  assert.deepEqual(senders.filter(([host, from]) => from && from !== host && from !== `tags.${host}`), []);
  passed("each server heard only from its own bridge");
}

/** Posts go from Fedify to snac while both bridges are killed again and again. */
async function crashes(from, to, fay, bob, relay) {
  const posts = [];
  const restart = async (site) => {
    await site.bridge.kill();
    site.bridge.start();
    await site.listening();
  };
  proxy.closed.add(bob.host);
  posts.push(await fay.post(relay, "held up", "cats"));
  await restart(from);
  await to.says("delivering the Announce", posts[0]);
  await restart(to);
  proxy.closed.clear();
  for (let number = 1; number < 20; number++) {
    posts.push(await fay.post(relay, `crash ${number}`, "cats"));
    await sleep((number * 7) % 50);
    await Promise.all([restart(from), restart(to)]);
  }
  await until("snac has them all", () => posts.every((id) => bob.daemon.logged(`new 'Announce' ${to.url}/actor ${id}`)));
  passed(`${posts.length} posts all arrive through ${2 * posts.length} SIGKILLs of the bridges`);
}

/** A bridge is backed up while posts come in, loses its folder, and goes on from the backup. */
async function restores(site, fay, bob, relay) {
  const post = await fay.post(relay, "before the backup", "cats");
  await until("snac has the post", () => bob.find("before the backup"));
  let isDone = false;
  const backup = run(tagring, ["backup", "--dir", site.dir, "backup"]).finally(() => (isDone = true));
  while (!isDone) await fay.post(relay, "during the backup", "dogs");
  await backup;
  await site.bridge.kill();
  fs.rmSync(site.dir, { recursive: true });
  fs.renameSync("backup", site.dir);
  site.bridge.start();
  await site.listening();
  await fay.delete(relay, post);
  await until("snac takes the Undo", () => bob.daemon.logged(`Unboost for ${post}`));
  await site.says("follows of tags: 1");
  passed("a bridge that is restored from a backup retracts a post from before it");
}

try {
  await main();
  process.exit(0);
} catch (error) {
  for (const log of fs.readdirSync(".").filter((name) => name.endsWith(".log"))) {
    console.error(`--- ${log}\n${fs.readFileSync(log, "utf8").split("\n").slice(-40).join("\n")}`);
  }
  console.error(proxy.seen.slice(-30).map((one) => `${one.status} ${one.method} ${one.host}${one.path}`).join("\n"));
  console.error(error);
  process.exit(1);
}
