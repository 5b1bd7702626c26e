//! The inbox. All actors' inboxes are one, since an activity names what it concerns.

use std::sync::Arc;
use std::time::Duration;

use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use tagring_spec::limits::MAX_BODY;

use super::answers::Refusal;
use crate::bridge::Bridge;
use crate::error::Fault;
use crate::queue::Job;
use crate::read::{self, Activity, Deed, Post};
use crate::signature::{self, Claim};
use crate::store::{Db, Sql};
use crate::time::{SECOND, wall};
use crate::urls::{origin, same_origin};
use crate::{actors, follows, posts};

const BODY_TIME: Duration = Duration::from_secs(30);

/// Answers 202 once what follows from the activity is on disk.
pub(super) async fn receive(
    State(bridge): State<Arc<Bridge>>,
    request: Request,
) -> Result<StatusCode, Refusal> {
    let (head, body) = request.into_parts();
    let body = match tokio::time::timeout(BODY_TIME, to_bytes(body, MAX_BODY)).await {
        Ok(Ok(body)) => body,
        Ok(Err(_)) => {
            return Err(Refusal(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the body is cut short, or over {MAX_BODY} bytes"),
            ));
        }
        Err(_) => {
            return Err(Refusal(StatusCode::REQUEST_TIMEOUT, "the body took too long".into()));
        }
    };
    let request = signature::Request {
        base: &bridge.settings().url,
        target: head.uri.path_and_query().map_or("/", |target| target.as_str()),
        headers: &head.headers,
        body: &body,
    };
    // The parsed document is many times the body's size, so it is not kept while a key is read.
    let activity = read::parse(&body)
        .map(|document| Activity::read(&document))
        .map_err(|fault| Refusal(StatusCode::BAD_REQUEST, format!("the body is {fault}")))?;
    match verify(&bridge, &request, &activity).await {
        Ok(Some(signer)) => match bridge.store.with(|db| act(db, &signer, &activity))? {
            Ok(()) => Ok(StatusCode::ACCEPTED),
            Err(why) => Err(Refusal(StatusCode::FORBIDDEN, why)),
        },
        Ok(None) => Ok(StatusCode::ACCEPTED),
        Err(Denial { refusal, cause }) => {
            if let Some(subject) =
                activity.subject.filter(|_| bridge.unsigned.allows("notes", SECOND))
            {
                let text = format!("refused with {}: {cause}", refusal.0.as_u16());
                bridge.store.with(|db| db.note_unverified(&subject, &text))?;
            }
            Err(refusal)
        }
    }
}

/// A refusal, and its cause as the operator gets it.
struct Denial {
    refusal: Refusal,
    cause: String,
}

impl<R: Into<Refusal>> From<R> for Denial {
    fn from(refusal: R) -> Self {
        let refusal = refusal.into();
        Self { cause: refusal.1.clone(), refusal }
    }
}

/// Who signed: of several, the activity's actor. None if the request needs nothing more.
async fn verify(
    bridge: &Bridge,
    request: &signature::Request<'_>,
    activity: &Activity,
) -> Result<Option<String>, Denial> {
    let mut outcomes = Vec::new();
    for claim in signature::claims(request, wall()).map_err(unsigned)? {
        match verify_one(bridge, &claim, activity).await {
            Ok(signer) if signer.is_none() || signer == activity.actor => return Ok(signer),
            outcome => outcomes.push(outcome),
        }
    }
    // The key that cannot be read now may be the actor's, so the sender is to try again.
    let rank = |outcome: &Result<_, Denial>| match outcome {
        Err(denial) if denial.refusal.0 == StatusCode::SERVICE_UNAVAILABLE => 0,
        Ok(_) => 1,
        Err(_) => 2,
    };
    outcomes.into_iter().min_by_key(rank).expect("there is a claim")
}

fn unsigned(why: String) -> Denial {
    Refusal(StatusCode::UNAUTHORIZED, why).into()
}

async fn verify_one(
    bridge: &Bridge,
    claim: &Claim,
    activity: &Activity,
) -> Result<Option<String>, Denial> {
    let server = origin(&claim.key_id).ok_or_else(|| unsigned("the key's ID is no URL".into()))?;
    let leaving = activity.actor.as_deref().filter(|_| activity.deed == Deed::DeleteAccount);
    // Mastodon tells every server that it knows of each account that is deleted.
    if let Some(actor) = leaving.filter(|actor| !bridge.settings().is_own(actor))
        && bridge
            .store
            .with(|db| db.count("SELECT count(*) FROM follows WHERE actor = ?", [actor]))?
            == 0
    {
        return Ok(None);
    }
    if let Some(why) = bridge.settings().bars_server(&server) {
        return Err(Refusal(StatusCode::FORBIDDEN, format!("{server}: {why}")).into());
    }
    let signer = actors::signer(bridge, claim, leaving).await;
    // The sender chose the key's ID, so that the key is absent says nothing of the actor.
    let (signer, gone) = match (signer, leaving.filter(|actor| same_origin(actor, &server))) {
        (Err(no_key @ Fault::Absent { .. }), Some(actor)) => {
            match bridge.remote.get_now(actor).await {
                Ok(_) => (Err(no_key), None),
                Err(Fault::Absent { .. }) => (Err(no_key), Some(actor)),
                Err(fault) => (Err(fault), None),
            }
        }
        (signer, _) => (signer, None),
    };
    match (signer, gone) {
        (Ok(signer), _) => Ok(Some(signer)),
        // The actor is gone and its key is not known, so only the posts' origin can say whether they are.
        (Err(_), Some(actor)) => {
            bridge.store.with(|db| {
                posts::listed_by(db, actor)?
                    .into_iter()
                    .try_for_each(|uri| db.enqueue(Job::Recheck(uri)))
            })?;
            Ok(None)
        }
        (Err(Fault::Fatal(error)), _) => Err(error.into()),
        // What became of a request to a host of the sender's choice is not the sender's business.
        (Err(fault), _) => {
            let is_down = matches!(fault, Fault::Down { .. });
            let status =
                if is_down { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::UNAUTHORIZED };
            let told = "the signature's key cannot be read, or did not make it";
            Err(Denial { refusal: Refusal(status, told.into()), cause: fault.to_string() })
        }
    }
}

fn act(db: &Db, signer: &str, activity: &Activity) -> Sql<Result<(), String>> {
    let subject = activity.subject.as_deref().unwrap_or(signer);
    let pass_over = |why: &str| match db.settings.is_own(signer) {
        // Notes on what others say of a post must not replace the note on the post.
        true if same_origin(subject, signer) => {
            db.note(subject, &format!("ignored: {why}")).map(Ok)
        }
        _ => Ok(Ok(())),
    };
    let by_actor = activity.actor.as_deref() == Some(signer);
    let is_own_post = db.settings.is_own(signer) && same_origin(subject, signer);
    match &activity.deed {
        Deed::Ignore(why) => return pass_over(why),
        // A server speaks only for its own posts, whatever it boosts or forwards.
        Deed::Create(_) | Deed::Edit(_) | Deed::Fetch(_) | Deed::Delete(_) if !is_own_post => {}
        Deed::Create(post) if by_actor => posts::created(db, post)?,
        Deed::Edit(post) if by_actor => posts::edited(db, post)?,
        Deed::Delete(uri) if by_actor => posts::deleted(db, uri, signer)?,
        Deed::Create(Post { uri, .. })
        | Deed::Edit(Post { uri, .. })
        | Deed::Fetch(uri)
        | Deed::Delete(uri) => {
            db.enqueue(Job::Fetch(uri.clone()))?;
        }
        _ if !by_actor => return Ok(Err(format!("{signer} has signed another actor's activity"))),
        Deed::DeleteAccount => {
            let why = "the author's account was deleted";
            db.run(
                "UPDATE actors SET objection = ?, fetched = ? WHERE id = ?",
                (why, db.now, signer),
            )?;
            posts::withdraw_author(db, signer, why)?;
            follows::forget(db, signer)?;
        }
        Deed::EditProfile => {
            db.run("UPDATE actors SET fetched = 0 WHERE id = ?", [signer])?;
            db.enqueue(Job::Profile(signer.into()))?;
        }
        Deed::Follow(follow) => {
            let object = &follow.object;
            if let Err(why) = follows::follow(db, signer, follow)? {
                db.note_unverified(signer, &format!("its Follow of {object} was refused: {why}"))?;
                return Ok(Err(why));
            }
        }
        Deed::Unfollow { id, object } => {
            follows::unfollow(db, signer, id.as_deref(), object.as_deref())?
        }
        Deed::Answer { accepted } => follows::answered(db, signer, *accepted)?,
    }
    Ok(Ok(()))
}
