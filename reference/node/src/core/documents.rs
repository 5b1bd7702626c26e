//! Fetches and keeps the documents that [`tagring_spec::confirm`] asks for.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tagring_spec::confirm::{Purpose, Reading, Sources};
use tagring_spec::{
    BaseUrl, Code, Domain, Endpoint, Millis, NodeDocument, NodeRef, Parameters, Problem, Record,
    RosterEntry,
};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use crate::Clock;
use crate::cache::{Cache, Verified};
use crate::database::Entries;
use crate::http::{Client, check_delegation};

/// How many reads the records in requests may cause at once, and as many for those in replies.
const MAX_RECORD_READS: usize = 256;
/// For how long a failure to read a document is reused at most. A round, which ID-5 allows, is long.
const FAILURE_REUSE: Millis = 30_000;

pub(crate) struct Documents {
    own: Arc<NodeDocument>,
    parameters: Parameters,
    client: Client,
    clock: Clock,
    entries: Entries,
    /// By the address that was dialled, if it was a claimed one.
    nodes: Cache<(NodeRef, Option<IpAddr>), Reading>,
    /// By host and origin.
    delegations: Cache<(String, Domain), Result<(), Code>>,
    reads_for_requests: Semaphore,
    reads_for_replies: Semaphore,
    pins: Mutex<HashMap<Domain, BaseUrl>>,
    verified: Verified,
}

impl Documents {
    pub(crate) fn new(
        own: Arc<NodeDocument>,
        parameters: Parameters,
        clock: Clock,
        client: Client,
        entries: Entries,
    ) -> Self {
        Self {
            pins: Mutex::default(),
            own,
            parameters,
            client,
            nodes: Cache::new(clock.clone()),
            delegations: Cache::new(clock.clone()),
            clock,
            entries,
            reads_for_requests: Semaphore::new(MAX_RECORD_READS),
            reads_for_replies: Semaphore::new(MAX_RECORD_READS),
            verified: Verified::default(),
        }
    }

    /// Takes note of records that this node has signed, which may come back to it.
    pub(crate) fn note_own(&self, records: &[Record]) {
        records.iter().for_each(|record| self.verified.add(record, &self.own.network));
    }

    /// An entry that the roster has taken stands in for the document that was read to check it.
    /// Keeping those too would add half to the memory of a node that fills its roster.
    pub(crate) fn forget_if_taken(&self, entry: &RosterEntry) {
        if self.entries.get(&entry.domain).is_some_and(|held| *held == *entry) {
            self.nodes.forget(&(entry.node(), Some(entry.address)));
        }
    }

    /// Waits until another document may be read. Connections already bound the reads for senders.
    async fn turn(&self, purpose: Purpose) -> Result<Option<SemaphorePermit<'_>>, Problem> {
        match purpose {
            Purpose::Peer => Ok(None),
            Purpose::RecordWanted => Ok(self.reads_for_replies.acquire().await.ok()),
            Purpose::RecordInRequest => timeout(self.patience(), self.reads_for_requests.acquire())
                .await
                .map(Result::ok)
                .map_err(|_| Code::Busy.because("too many documents are being read")),
        }
    }

    /// Each read gets the whole of this, whoever caused it: its outcome also serves records, and a
    /// forger could otherwise make their origin look gone (PUBLIC-6).
    fn patience(&self) -> Duration {
        Duration::from_millis(self.parameters.document_timeout_ms())
    }

    /// How long to wait for another's read. It is longer than a read can take.
    fn wait(&self) -> Duration {
        self.patience() * 2
    }
}

impl Sources for Documents {
    fn own(&self) -> &Arc<NodeDocument> {
        &self.own
    }

    fn round_ms(&self) -> Millis {
        self.parameters.round_ms.min(FAILURE_REUSE)
    }

    async fn document(
        &self,
        node: &NodeRef,
        at: Option<IpAddr>,
        purpose: Purpose,
        keeps: impl Fn(&Reading) -> Millis,
    ) -> Result<Reading, Problem> {
        let read = async {
            let host = Endpoint { url: node.url.clone(), address: at };
            // Not for origins: many stand behind one CDN, and a lack of room refuses their records.
            let is_rationed = purpose == Purpose::Peer || at.is_some();
            // On the heap, or the task of every request would have room for it.
            let answer = Box::pin(self.client.document(&host, is_rationed, self.patience())).await;
            if let Err(failure) = &answer {
                tracing::debug!(url = %node.url, cause = ?failure.cause, "cannot read a node document");
            }
            Reading::of_answer(answer, node, at, &self.own.network)
        };
        self.nodes.get((node.clone(), at), keeps, self.turn(purpose), self.wait(), read).await
    }

    async fn delegation(
        &self,
        host: &str,
        origin: &Domain,
        purpose: Purpose,
        keeps: impl Fn(&Result<(), Code>) -> Millis,
    ) -> Result<Result<(), Code>, Problem> {
        let read = async {
            let check = check_delegation(self.client.outbound(), host, origin, self.patience());
            match Box::pin(check).await {
                Err(problem) if problem.code == Code::Busy => Err(problem),
                found => Ok(found.map_err(|problem| problem.code)),
            }
        };
        let key = (host.to_owned(), origin.clone());
        self.delegations.get(key, keeps, self.turn(purpose), self.wait(), read).await
    }

    fn entry(&self, domain: &Domain) -> Option<Arc<RosterEntry>> {
        self.entries.get(domain).filter(|entry| entry.is_live(self.clock.now()))
    }

    fn verify(&self, records: &[Record]) -> Vec<Result<(), Problem>> {
        self.verified.check(records, &self.own.network)
    }

    fn pinned(&self, domain: &Domain) -> Option<BaseUrl> {
        crate::lock(&self.pins).get(domain).cloned()
    }

    fn pin(&self, node: &NodeRef) {
        crate::lock(&self.pins).entry(node.domain.clone()).or_insert_with(|| node.url.clone());
    }
}
