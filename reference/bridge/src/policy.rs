//! The operator's rules on posts. They hold in both directions.

use tagring_spec::{Domain, PostUri, Tag};
use url::Url;

use crate::names::Local;
use crate::read::{Post, Tags};
use crate::settings::{Blocks, Settings};
use crate::urls::{origin, same_origin};

impl Settings {
    /// Whether the URL is on one of the operator's own servers.
    pub(crate) fn is_own(&self, url: &str) -> bool {
        origin(url).is_some_and(|origin| self.servers.iter().any(|s| s.0 == origin))
    }

    /// Why this actor may not follow that one of ours.
    pub(crate) fn bars_follow(&self, actor: &str, local: &Local) -> Option<String> {
        self.bars_server(actor).or_else(|| self.block.url(actor)).or_else(|| match local.tag() {
            Some(tag) => self.block.has_tag(tag).then(|| format!("the tag #{tag} is blocked")),
            None => {
                (!self.is_own(actor)).then(|| "only those in `servers` may follow the relay".into())
            }
        })
    }

    /// Why the bridge takes nothing from the server of this URL.
    pub(crate) fn bars_server(&self, url: &str) -> Option<String> {
        self.block.domain(url).or_else(|| {
            (!self.open && !self.is_own(url))
                .then(|| "its server is not in `servers`, and `open` is off".into())
        })
    }

    /// The tags to list the post under, or why there are none.
    pub(crate) fn admit<'p>(&self, post: &'p Post) -> Result<&'p Tags, String> {
        admit(self.max_tags, &self.block, post)
    }
}

pub(crate) fn admit<'p>(
    max_tags: usize,
    block: &Blocks,
    post: &'p Post,
) -> Result<&'p Tags, String> {
    let tags = post.public_tags()?;
    if tags.len() > max_tags {
        return Err(format!("the post has {} hashtags, and `max_tags` is {max_tags}", tags.len()));
    }
    block.post(&post.uri, &post.author, tags).map_or(Ok(tags), Err)
}

impl Blocks {
    /// Why a post is blocked. One blocked tag bars it under all its tags.
    pub(crate) fn post(&self, uri: &PostUri, author: &str, tags: &Tags) -> Option<String> {
        let tag = || self.tags.iter().find(|tag| tags.contains(&tag.0));
        (self.url(uri.as_str()).or_else(|| self.url(author)))
            .or_else(|| tag().map(|tag| format!("the tag #{} is blocked", tag.0)))
    }

    /// Why a URL is blocked: for its domain, or as an author's ID or page.
    pub(crate) fn url(&self, text: &str) -> Option<String> {
        self.domain(text).or_else(|| {
            let url = Url::parse(text).ok()?;
            let name = url.as_str().trim_end_matches('/');
            let author = self.authors.iter().find(|author| author.0.eq_ignore_ascii_case(name))?;
            Some(format!("the author {author} is blocked"))
        })
    }

    pub(crate) fn domain(&self, url: &str) -> Option<String> {
        let url = Url::parse(url).ok()?;
        let host = url.host_str()?.trim_end_matches('.');
        let domain = self.domains.iter().find(|domain| is_within(host, &domain.0))?;
        Some(format!("the domain {domain} is blocked"))
    }

    pub(crate) fn has_tag(&self, tag: &Tag) -> bool {
        self.tags.iter().any(|blocked| blocked.0 == *tag)
    }

    /// Whether a blocked author may be this actor, named by the page that only its profile gives.
    pub(crate) fn has_author_beside(&self, actor: &str) -> bool {
        self.authors.iter().any(|author| same_origin(&author.0, actor))
    }
}

fn is_within(host: &str, domain: &Domain) -> bool {
    host.strip_suffix(domain.as_str()).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}
