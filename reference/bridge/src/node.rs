//! The bridge's node, and what its refusals mean for a job.

use std::path::Path;

pub(crate) use tagring_outbound::local::{Client as Node, Error as NodeFault};
use tagring_spec::{Code, Tag};

use crate::error::{Error, Fault};
use crate::folder;
use crate::settings::Settings;

pub(crate) fn client(dir: &Path, settings: &Settings) -> Result<Node, Error> {
    Ok(Node::new(settings.node.0.clone(), folder::token(dir, settings)?))
}

/// Tags as a call takes them.
pub(crate) fn typed<'t>(tags: impl IntoIterator<Item = &'t Tag>) -> Vec<String> {
    tags.into_iter().map(Tag::to_string).collect()
}

impl From<NodeFault> for Fault {
    fn from(fault: NodeFault) -> Self {
        let problem = match fault {
            NodeFault::Refusal(problem) => problem,
            silence => return Self::down(silence.to_string()),
        };
        match problem.code {
            Code::BadToken => Self::down("the node refuses the token; check `node_token_file`"),
            Code::Busy => Self::down(format!("the node is busy: {problem}")),
            Code::WrongOrigin => Self::Failed(format!(
                "the node refuses: {problem}. The post's host has to delegate to the node's domain"
            )),
            Code::BadUri | Code::BadTag | Code::BadCursor => {
                Self::Refused(format!("the node refuses: {problem}"))
            }
            _ => Self::Failed(format!("the node refuses: {problem}")),
        }
    }
}
