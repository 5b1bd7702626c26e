//! Signs the requests that the machine sends, and verifies the ones that it is to be given.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tagring_machine::{Config, Input};
use tagring_spec::message::{Operation, Reply, Request};
use tagring_spec::signature::{Headers, ReplayGuard, SignatureParameters};
use tagring_spec::{Endpoint, NodeDocument, Problem, confirm};

use super::documents::Documents;
use super::driver::Errand;
use super::engine::Engine;
use crate::Clock;
use crate::clock::Wary;
use crate::database::Entries;
use crate::folder::random;
use crate::http::{Client, Silences};
use crate::monitor::Counters;

/// Five minutes of requests at over 10,000 a second.
const MAX_NONCES: usize = 4_000_000;

pub(crate) struct Peers {
    pub(crate) document: Arc<NodeDocument>,
    pub(crate) counters: Counters,
    config: Arc<Config>,
    clock: Clock,
    engine: Engine,
    client: Client,
    documents: Documents,
    silences: Arc<Silences>,
    nonces: Mutex<(ReplayGuard, Wary)>,
}

impl Peers {
    pub(crate) fn new(
        document: NodeDocument,
        config: Arc<Config>,
        clock: Clock,
        engine: Engine,
        client: Client,
        entries: Entries,
    ) -> Self {
        let document = Arc::new(document);
        let documents = Documents::new(
            document.clone(),
            config.parameters,
            clock.clone(),
            client.clone(),
            entries,
        );
        let silences = Silences::new(config.parameters, clock.clone(), client.clone());
        let nonces = Mutex::new((ReplayGuard::new(MAX_NONCES), Wary::default()));
        Self {
            document,
            counters: Counters::default(),
            config,
            clock,
            engine,
            client,
            documents,
            silences,
            nonces,
        }
    }

    /// Answers a peer's request.
    pub(crate) async fn receive(
        &self,
        operation: Operation,
        headers: &Headers,
        body: &[u8],
    ) -> Result<Reply, Problem> {
        let _work = self.engine.work();
        let (now, arrived) = (self.clock.now(), Instant::now());
        let accept = |signed: &SignatureParameters| {
            let (guard, wary) = &mut *crate::lock(&self.nonces);
            guard.accept(signed, wary.time(now, arrived))
        };
        let (from, request) =
            confirm::receive(&self.documents, operation, headers, body, now, accept).await?;
        self.engine.request(from, request).await
    }

    /// Sends one of the machine's requests, and tells it how that ended.
    pub(crate) async fn run(&self, Errand { ticket, to, request, work }: Errand) {
        let operation = request.operation();
        if operation == Operation::Publish {
            self.documents.note_own(request.records());
        }
        let outcome = if to.url == self.document.url {
            self.ask_self(&to, request).await.map_err(|problem| problem.to_string())
        } else {
            let patience = ticket.patience(operation, self.config.parameters.timeout_ms);
            self.ask_peer(&to, request, Duration::from_millis(patience)).await
        };
        self.counters.sent(operation.name(), outcome.is_ok());
        let reply = match outcome {
            Ok(reply) => confirm::reply(&self.documents, operation, reply).await.ok(),
            Err(cause) => {
                tracing::debug!(operation = operation.name(), to = %to.url, ?cause, "request failed");
                None
            }
        };
        self.engine.input(vec![Input::Reply { ticket, reply }]).await;
        drop(work);
    }

    async fn ask_self(&self, to: &Endpoint, request: Request) -> Result<Reply, Problem> {
        let request = confirm::own_request(&self.documents, to, request).await?;
        let entry = match &request.message {
            Request::Roster(roster) => roster.entry.clone(),
            _ => None,
        };
        let reply = self.engine.request(self.config.node.clone(), request).await;
        if let Some(entry) = entry {
            self.documents.forget_if_taken(&entry);
        }
        reply
    }

    async fn ask_peer(
        &self,
        to: &Endpoint,
        request: Request,
        patience: Duration,
    ) -> Result<Reply, String> {
        let Config { node, network, secret, .. } = &*self.config;
        let (operation, body) = (request.operation(), request.to_body(node));
        let (target, nonce) = (to.url.operation(operation.name()), hex::encode(random::<16>()));
        let headers =
            Headers::sign(&target, &body, &network.name, self.clock.now() / 1000, &nonce, secret);
        let body = tokio::select! {
            answer = self.client.post(to, operation.name(), &headers, body, patience) => {
                answer.map_err(|failure| failure.cause)?
            }
            () = self.silences.wait_for(to, || self.engine.work()) => return Err("it does not even serve its document".to_owned()),
        };
        self.silences.on_answer(to);
        let reply = operation
            .parse_reply(&body)
            .and_then(|reply| reply.validate(&request, network).map(|()| reply));
        reply.map_err(|problem| format!("invalid reply: {problem}"))
    }
}
