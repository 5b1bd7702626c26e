//! The format of a recorded scenario (chapter "Vectors").

use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::message::Operation;
use crate::{Domain, Tag};

/// The `schema` of a scenario file in this format.
pub const SCHEMA: &str = "tagring-scenario/1";

/// What the environment does to a network whose every host is the node under test.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Scenario {
    pub schema: String,
    pub spec_version: String,
    /// Permanent.
    pub name: String,
    pub requirements: Vec<String>,
    /// Where the scenario comes from, and what it shows.
    pub reason: String,
    /// The network's `copies`.
    pub copies: u8,
    /// Steps name a host by its place in this list, from 0.
    pub hosts: Vec<ScenarioHost>,
    pub steps: Vec<Step>,
}

/// The identity of one host, which fixes its place on the rings.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ScenarioHost {
    pub domain: Domain,
    pub address: IpAddr,
}

/// Names a request that has yet to be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Exchange {
    pub from: usize,
    pub to: usize,
    pub operation: Operation,
}

/// One act of the environment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Step {
    /// Starts a host on both rings, or restarts it on the disk that it has.
    Start {
        host: usize,
        seeds: Vec<usize>,
    },
    /// Kills a host. Its disk stays.
    Crash {
        host: usize,
    },
    /// Makes a host leave.
    Leave {
        host: usize,
    },
    /// Runs one round on one host.
    Round {
        host: usize,
    },
    /// Runs rounds on every host until the rings are ideal and every record is stored.
    Settle,
    /// Cuts these hosts off from the others.
    Partition {
        hosts: Vec<usize>,
    },
    /// Ends the partition.
    Heal,
    /// The next such request fails, and never arrives.
    Drop(Exchange),
    /// The next such request fails, and arrives at the next `release`.
    Hold(Exchange),
    /// The next such request arrives, and does so again at the next `release`.
    Repeat(Exchange),
    /// Lets the requests arrive that are held or to be repeated.
    Release,
    /// Publishes `https://{the host's domain}/posts/{post}`.
    Publish {
        host: usize,
        tag: Tag,
        post: u32,
    },
    /// Retracts that post.
    Retract {
        host: usize,
        post: u32,
    },
    Subscribe {
        host: usize,
        tag: Tag,
    },
}
