//! The messages of `alert` (chapter "Repair").

use serde_json::json;
use tagring_spec::Code::Malformed;
use tagring_spec::vector::Vector;

use super::replies::check;
use super::requests::{lacking, plain, with};

pub(super) fn requests() -> Vec<Vector> {
    cases! {
        ["REPAIR-8"]
        "alert" "A valid alert." plain("alert") => true;
        "alert-without-ring" "It concerns one ring." lacking("alert", "/ring") => Malformed;
        "alert-unknown-ring" "There are two rings." with("alert", "/ring", "both") => Malformed;
    }
}

pub(super) fn replies() -> Vec<Vector> {
    cases! {
        ["REPAIR-8"]
        "alert" "The reply is an empty object." check("alert", &json!({})) => true;
        "alert-unknown-field" "Unknown fields are ignored."
            check("alert", &json!({ "results": 1 })) => true;
        "alert-empty-array" "An empty list is no object." check("alert", &json!([])) => Malformed;
        "alert-empty-body" "Nothing is not JSON." check("alert", &json!("")) => Malformed;
    }
}
