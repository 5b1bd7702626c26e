//! The reference node's adapter (chapter "Adapter"). It is the same door that any node uses.

use std::io::{self, BufRead, Read, Write};
use std::net::Ipv4Addr;

use serde_json::{Value, json};
use tagring_spec::adapter::{
    self, CONTRACT_VERSION, Command, FAILED, Hello, MAX_LINE, Op, Response, Start, Started, Ticked,
    UNSUPPORTED,
};
use tagring_spec::{Profile, SPEC_VERSION, eval};

use crate::settings::Dialling;
use crate::{Clock, Node, Settings, Setup};

/// An error's code and detail.
type Refusal = (&'static str, String);

/// Answers commands from standard input until it ends. It blocks its thread between them, which
/// spares each command several switches of thread, so it must not run on one of the runtime's workers.
pub async fn run() -> io::Result<()> {
    let (mut input, mut output) = (io::stdin().lock(), io::stdout());
    let mut node = None;
    loop {
        let mut line = Vec::new();
        match (&mut input).take(MAX_LINE as u64 + 1).read_until(b'\n', &mut line)? {
            0 => return Ok(()),
            length if length > MAX_LINE => return Err(io::Error::other("a command is over 4 MiB")),
            _ if line.trim_ascii().is_empty() => continue,
            _ => {}
        }
        let (id, outcome) = match serde_json::from_slice(&line) {
            Ok(Command { id, op }) => (id, perform(op, &mut node).await),
            Err(error) => unreadable(&line, &error),
        };
        let response = match outcome {
            Ok(ok) => Response::Ok { id, ok },
            Err((error, detail)) => Response::Error { id, error: error.to_owned(), detail },
        };
        output.write_all(format!("{}\n", json!(response)).as_bytes())?;
        output.flush()?;
    }
}

async fn perform(op: Op, node: &mut Option<Node>) -> Result<Value, Refusal> {
    let failed = |why: &dyn std::fmt::Display| (FAILED, why.to_string());
    match op {
        Op::Hello => Ok(json!(Hello {
            name: "tagring".to_owned(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            contract: CONTRACT_VERSION,
            spec_versions: vec![SPEC_VERSION.to_owned()],
            profiles: Profile::ALL.map(|profile| profile.as_str().to_owned()).into(),
            clocks: vec![adapter::Clock::Real, adapter::Clock::Tick],
        })),
        Op::Eval { function, input } => eval::eval(&function, &input)
            .ok_or((UNSUPPORTED, format!("there is no function {function:?}")))?
            .map_err(|problem| (problem.code.as_str(), problem.detail)),
        Op::Start(_) if node.is_some() => Err(failed(&"a node is running; stop it first")),
        Op::Start(start) => {
            let started = node.insert(Node::start(setup(*start)).await.map_err(|e| failed(&e))?);
            let (listen_url, local_url) = (started.listen_url.clone(), started.local_url.clone());
            Ok(json!(Started { listen_url, local_url }))
        }
        Op::Tick { now, round } => {
            let node = node.as_mut().ok_or(failed(&"no node is running"))?;
            let worked =
                node.tick(now, round).await.ok_or(failed(&"the node is on the real clock"))?;
            Ok(json!(Ticked { worked }))
        }
        Op::Stop => {
            let node = node.take().ok_or(failed(&"no node is running"))?;
            node.stop().await.map(|()| json!({})).map_err(|error| failed(&error))
        }
    }
}

fn unreadable(line: &[u8], error: &serde_json::Error) -> (u64, Result<Value, Refusal>) {
    let command: Value = serde_json::from_slice(line).unwrap_or_default();
    let known = ["hello", "eval", "start", "tick", "stop"];
    let unknown_op = command["op"].as_str().is_some_and(|op| !known.contains(&op));
    let code = if unknown_op { UNSUPPORTED } else { FAILED };
    (command["id"].as_u64().unwrap_or(0), Err((code, format!("cannot read the command: {error}"))))
}

fn setup(start: Start) -> Setup {
    Setup {
        settings: Settings {
            domain: start.domain,
            address: start.address,
            url: start.url,
            listen: start.listen,
            local_listen: (Ipv4Addr::LOCALHOST, 0).into(),
            rings: start.rings,
            seeds: start.seeds,
            roster: true,
            forward: true,
            tls: None,
            outbound: Dialling { allow: start.allow, authorities: start.authorities },
            network: start.network,
            parameters: start.parameters,
            capacity: start.capacity.map(Into::into),
            blocks: start.blocks,
        },
        secret: start.secret_key,
        former_keys: start.former_keys,
        token: start.token,
        dir: start.dir,
        clock: match start.clock {
            adapter::Clock::Real => Clock::Real,
            adapter::Clock::Tick => Clock::ticked(start.now),
        },
    }
}
