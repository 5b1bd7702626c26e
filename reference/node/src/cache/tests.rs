use std::future::{pending, ready};
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::http::StatusCode;
use futures_util::FutureExt;
use futures_util::future::join_all;
use tagring_outbound::Outbound;
use tagring_spec::confirm::{self, Purpose, Reading, Sources};
use tagring_spec::limits::DOCUMENT_REUSE;
use tagring_spec::{Network, NodeDocument, NodeRef, Parameters};
use tokio::net::TcpListener;

use super::*;
use crate::core::Documents;
use crate::http::Client;

fn documents() -> Documents {
    let network = Network::local("test");
    let (domain, url) = ("own.example".parse().unwrap(), "https://own.example".parse().unwrap());
    let key = "11".repeat(32).parse().unwrap();
    let own = NodeDocument::new(NodeRef { domain, url }, key, network.clone(), None, &[], &[]);
    let client = Client::new(Outbound::local(), network);
    Documents::new(
        Arc::new(own),
        Parameters::default(),
        Clock::ticked(0),
        client,
        Default::default(),
    )
}

#[tokio::test]
async fn a_crowd_of_senders_does_not_make_a_live_site_look_gone() {
    static READS: AtomicUsize = AtomicUsize::new(0);
    let site = axum::Router::new().fallback(async || {
        READS.fetch_add(1, Ordering::SeqCst);
        tokio::time::sleep(Duration::from_millis(50)).await;
        StatusCode::NOT_FOUND
    });
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, site).into_future());

    let documents = documents();
    let node = NodeRef { domain: "site.example".parse().unwrap(), url: url.parse().unwrap() };
    let crowd =
        join_all((0..100).map(|_| confirm::sender(&documents, &node, documents.own().key))).await;
    assert!(crowd.iter().all(|found| matches!(found, Err(p) if p.code == Code::Unconfirmed)));
    let kept = documents.document(&node, None, Purpose::RecordInRequest, |_| DOCUMENT_REUSE).await;
    assert!(matches!(kept, Ok(Reading::Failed { is_down: false, .. })));
    assert_eq!(READS.load(Ordering::SeqCst), 1);
}

#[tokio::test]
async fn a_lack_of_room_spoils_no_copy_and_holds_up_nobody() {
    let cache = Cache::new(Clock::ticked(0));
    let get = |keeps: Millis, read: Result<u8, Problem>| {
        cache.get((), move |_| keeps, ready(Ok(())), Duration::from_millis(1), ready(read))
    };
    let stalled = |turn| cache.get((), |_| 0, turn, Duration::MAX, pending()).boxed();

    let mut without_turn = stalled(pending::<Result<(), Problem>>().boxed());
    assert!((&mut without_turn).now_or_never().is_none());
    assert_eq!(get(0, Ok(1)).await.unwrap(), 1);
    assert!(get(0, Err(Code::Busy.because("full"))).await.is_err());

    let mut reading = stalled(ready(Ok(())).boxed());
    assert!((&mut reading).now_or_never().is_none());
    assert_eq!(get(DOCUMENT_REUSE, Ok(2)).await.unwrap(), 1);
    assert_eq!(get(0, Ok(2)).await.unwrap_err().code, Code::Busy);
}

#[tokio::test]
async fn a_copy_that_was_read_by_a_wrong_clock_lives_no_longer_for_it() {
    let time = Arc::new(std::sync::atomic::AtomicU64::new(DOCUMENT_REUSE));
    let cache = Cache::new(Clock::Ticked(time.clone()));
    let get = |keeps: Millis, read: u8| {
        cache.get((), move |_| keeps, ready(Ok(())), Duration::MAX, ready(Ok(read)))
    };
    assert_eq!(get(DOCUMENT_REUSE, 1).await.unwrap(), 1);
    time.store(1, Ordering::SeqCst);
    assert_eq!(get(DOCUMENT_REUSE, 2).await.unwrap(), 2);
    // Time passes that the wall clock does not show.
    tokio::time::sleep(Duration::from_millis(5)).await;
    assert_eq!([get(DOCUMENT_REUSE, 3).await.unwrap(), get(5, 3).await.unwrap()], [2, 3]);
}
