//! Calls of the local API, as the application beside a node makes them.

use std::collections::HashSet;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tagring_spec::local::{
    Event, Events, HistoryPage, Listing, Listings, Owner, Status, Subscriptions,
};
use tagring_spec::{Id, Tag};

use super::{Call, Rig};
use crate::error::{Check, Citing, excerpt, fail};
use crate::world::{Http, Who};

/// More pages of history than this, beside two for each post, mean that `next` does not move on.
const MAX_PAGES: usize = 700;
/// More than any case causes.
const MAX_EVENTS: usize = 20_000;

/// The local API of one running node.
pub struct Local<'a> {
    rig: &'a Rig<'a>,
    who: Who,
    /// The `Authorization` header; an empty one is left out.
    pub authorization: String,
    pub url: String,
}

impl Rig<'_> {
    /// The local API of the node under test.
    pub fn app(&self) -> Local<'_> {
        self.app_of(Who::Node)
    }

    pub fn app_of(&self, who: Who) -> Local<'_> {
        let authorization = format!("Bearer {}", self.settings.borrow()[&who].token);
        Local { rig: self, who, authorization, url: self.urls(who).local_url.to_string() }
    }
}

impl Local<'_> {
    pub fn get(&self, call: &str, query: &[(&str, &str)]) -> Check<Http> {
        let what = describe(call, query);
        self.rig.steps.borrow_mut().push(format!("the application calls {what}"));
        self.rig.exchange("app", self.who, &what, &[], self.request(call, query, None))
    }

    /// A `GET` that has yet to be sent.
    pub fn call(&self, call: &str, query: &[(&str, &str)]) -> Call {
        let what = format!("the application's `{}`", describe(call, query));
        Call { what, body: String::new(), request: self.request(call, query, None) }
    }

    pub fn post(&self, call: &str, body: &Value) -> Check<Http> {
        self.post_bytes(call, body.to_string().as_bytes())
    }

    pub fn post_bytes(&self, call: &str, body: &[u8]) -> Check<Http> {
        let (who, what) = (self.who, format!("POST /v1/{call}"));
        self.rig
            .steps
            .borrow_mut()
            .push(format!("{who:?}'s application calls {what} {}", excerpt(body)));
        self.rig.exchange("app", who, &what, body, self.request(call, &[], Some(body)))
    }

    pub fn publish(&self, uri: &str, tags: &[&str]) -> Check<Vec<Listing>> {
        let http = self.post("posts", &json!({ "uri": uri, "tags": tags }))?;
        Ok(answer_to::<Listings>("POST /v1/posts", &http).citing("API-2")?.records)
    }

    /// Retracts under these tags, or under all if there is none.
    pub fn retract(&self, uri: &str, tags: &[&str]) -> Check<Vec<Listing>> {
        let call = if tags.is_empty() {
            json!({ "uri": uri })
        } else {
            json!({ "uri": uri, "tags": tags })
        };
        let http = self.post("retract", &call)?;
        Ok(answer_to::<Listings>("POST /v1/retract", &http).citing("API-4")?.records)
    }

    pub fn listings(&self, uri: &str) -> Check<Vec<Listing>> {
        Ok(self.observe::<Listings>("posts", &[("uri", uri)]).citing("API-5")?.records)
    }

    /// `subscribe` or `unsubscribe`; gives the tags that the node then follows.
    pub fn follow(&self, call: &str, tags: &[&str]) -> Check<Vec<String>> {
        let http = self.post(call, &json!({ "tags": tags }))?;
        let list: Subscriptions = answer_to(&format!("POST /v1/{call}"), &http).citing("API-6")?;
        Ok(list.subscriptions.iter().map(|entry| entry.tag.to_string()).collect())
    }

    pub fn subscribe(&self, tag: &Tag) -> Check {
        self.follow("subscribe", &[tag.as_str()]).map(drop)
    }

    /// Each tag that the node follows, and whether its subscription is in force.
    pub fn subscriptions(&self) -> Check<Vec<(String, bool)>> {
        let list: Subscriptions = self.observe("subscriptions", &[]).citing("API-6")?;
        Ok(list.subscriptions.iter().map(|entry| (entry.tag.to_string(), entry.in_force)).collect())
    }

    pub fn events_page(&self, query: &[(&str, &str)]) -> Check<Events> {
        answer_to("GET /v1/events", &self.get("events", query)?)
    }

    /// Every event that the node keeps.
    pub fn events(&self) -> Check<Vec<Event>> {
        let mut page: Events = self.observe("events", &[]).citing("API-7")?;
        let (mut events, mut cursors) = (Vec::new(), HashSet::new());
        while !page.events.is_empty() {
            events.append(&mut page.events);
            if !cursors.insert(page.cursor.clone()) || events.len() > MAX_EVENTS {
                let came = format!("more after {} events, at {}", events.len(), page.cursor);
                return fail("an end to the pages of `GET /v1/events`", came).citing("API-7");
            }
            page = self.observe("events", &[("after", &page.cursor)]).citing("API-7")?;
        }
        Ok(events)
    }

    pub fn history_page(&self, query: &[(&str, &str)]) -> Check<HistoryPage> {
        answer_to("GET /v1/history", &self.get("history", query)?)
    }

    /// Every page of a tag's history.
    pub fn history(&self, tag: &Tag, query: &[(&str, &str)]) -> Check<Vec<HistoryPage>> {
        let mut query = [&[("tag", tag.as_str())], query].concat();
        let mut pages = vec![self.history_page(&query)?];
        query.retain(|(name, _)| *name != "cursor");
        let most = self.rig.with(|w| w.parties.values().map(|p| p.store.records().count()).max());
        let bound = MAX_PAGES + 2 * most.unwrap_or(0);
        while let Some(next) = pages.last().and_then(|page| page.next.clone()) {
            if pages.len() == bound {
                return fail("a last page of history", format!("{bound} pages")).citing("HIST-5");
            }
            pages.push(self.observe("history", &[&query[..], &[("cursor", &next)]].concat())?);
        }
        Ok(pages)
    }

    pub fn lookup(&self, key: Id) -> Check<Http> {
        self.get("lookup", &[("ring", self.rig.ring().as_str()), ("key", &key.to_string())])
    }

    pub fn owner(&self, key: Id) -> Check<Who> {
        self.read_owner(&self.lookup(key)?)
    }

    /// Looks all keys up at once. If a response is held back, `meanwhile` runs before its release.
    pub fn owners(&self, keys: &[Id], meanwhile: impl FnOnce() -> Check) -> Check<Vec<Who>> {
        let rig = self.rig;
        rig.note(format!("the application looks up {} keys at once", keys.len()));
        let lookup = |key: &Id| {
            let query = [("ring", rig.ring().as_str()), ("key", &key.to_string())];
            self.request("lookup", &query, None)
        };
        let responses = rig.overlapping(keys.iter().map(lookup).collect(), meanwhile)?;
        responses.iter().map(|http| self.read_owner(http)).collect()
    }

    pub fn status(&self) -> Check<Status> {
        self.observe("status", &[]).citing("API-11")
    }

    fn read_owner(&self, http: &Http) -> Check<Who> {
        answer_to("GET /v1/lookup", http).map(|found: Owner| self.rig.who(&found.owner))
    }

    /// Makes a call that is no step of the case.
    fn observe<T: DeserializeOwned>(&self, call: &str, query: &[(&str, &str)]) -> Check<T> {
        let request = self.request(call, query, None);
        let http = self.rig.exchange("app", self.who, &describe(call, query), &[], request)?;
        answer_to(&format!("GET /v1/{call}"), &http)
    }

    fn request(
        &self,
        call: &str,
        query: &[(&str, &str)],
        body: Option<&[u8]>,
    ) -> reqwest::RequestBuilder {
        let (client, url) = (&self.rig.client, format!("{}/v1/{call}", self.url));
        let request = match body {
            Some(body) => {
                client.post(url).header("content-type", "application/json").body(body.to_vec())
            }
            None => client.get(url).query(query),
        };
        match self.authorization.as_str() {
            "" => request,
            authorization => request.header("authorization", authorization),
        }
    }
}

/// Reads the answer to a call that must succeed.
pub fn answer<T: DeserializeOwned>(http: &Http) -> Check<T> {
    if http.status != 200 {
        return fail("status 200", http.to_string());
    }
    serde_json::from_slice(&http.body)
        .or_else(|cause| fail("an answer of the documented form", format!("{cause}, in {http}")))
}

/// The same, for a call whose name a failure gives.
fn answer_to<T: DeserializeOwned>(call: &str, http: &Http) -> Check<T> {
    if http.status != 200 {
        return fail(format!("status 200 for `{call}`"), http.to_string());
    }
    answer(http)
}

fn describe(call: &str, query: &[(&str, &str)]) -> String {
    let pairs: Vec<_> = query.iter().map(|(name, value)| format!("{name}={value:.100}")).collect();
    format!("GET /v1/{call}?{}", pairs.join("&")).trim_end_matches('?').to_owned()
}
