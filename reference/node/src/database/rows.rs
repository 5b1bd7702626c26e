//! A record as the first columns of a row, in `records` and in `events`.

use std::str::FromStr;

use rusqlite::{Result, Row, ToSql, params, params_from_iter};
use tagring_machine::disk::Event;
use tagring_spec::digest::Place;
use tagring_spec::record::RecordFields;
use tagring_spec::{Id, NodeRef, PostUri, Problem, PublicKey, Record, Signature, Statement};

use super::Database;
use super::disk::{OWN, damaged, id, int, unsigned};

impl Database {
    /// Returns false, and changes nothing, if the shelf has a record with that ID.
    pub(super) fn insert_record(
        &self,
        shelf: u8,
        record: &Record,
        arrival: u64,
        payer: Option<&str>,
    ) -> bool {
        let sql = "INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
                   ON CONFLICT DO NOTHING";
        let Place { key, id } = record.place();
        let (ring, size) = (record.ring() as u8, int(record.size()));
        let rest = params![shelf, id.to_bytes(), key.to_bytes(), ring, int(arrival), size, payer];
        // Only its own posts does a node look for by their URIs.
        let uri_hash = if shelf == OWN { record.statement.uri_hash() } else { None };
        self.insert(sql, record, (None, uri_hash), rest)
    }

    pub(super) fn insert_event(&self, number: u64, event: &Event, payer: &str) {
        let sql = "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let (Event { time, record, uri }, size) = (event, int(event.record.size()));
        self.insert(
            sql,
            record,
            (uri.as_ref(), None),
            params![int(number), int(*time), size, payer],
        );
    }

    /// `uri` and `uri_hash` fill those of the two columns that the record has no use for.
    fn insert(
        &self,
        sql: &str,
        record: &Record,
        (uri, uri_hash): (Option<&PostUri>, Option<Id>),
        rest: &[&dyn ToSql],
    ) -> bool {
        let (kind, uri, uri_hash) = match &record.statement {
            Statement::Post { uri } => (0, Some(uri), uri_hash),
            Statement::Retraction { uri_hash } => (1, uri, Some(*uri_hash)),
            Statement::Subscription => (2, None, None),
            Statement::Unsubscription => (3, None, None),
        };
        let first = params![
            kind,
            record.tag.as_str(),
            int(record.version),
            record.origin.domain.as_str(),
            record.origin.url.as_str(),
            record.key.0,
            record.signature.0,
            uri.map(PostUri::as_str),
            uri_hash.map(Id::to_bytes),
        ];
        self.change(sql, params_from_iter(first.iter().chain(rest))) > 0
    }
}

/// From a whole row of either table.
pub(super) fn record(row: &Row) -> Result<Record> {
    let statement = match row.get(0)? {
        0 => Statement::Post { uri: parsed(row, 7)? },
        1 => Statement::Retraction { uri_hash: id(row, 8)? },
        2 => Statement::Subscription,
        3 => Statement::Unsubscription,
        kind => return Err(rusqlite::Error::IntegralValueOutOfRange(0, kind)),
    };
    let (tag, version) = (parsed(row, 1)?, unsigned(row, 2)?);
    let origin = NodeRef { domain: parsed(row, 3)?, url: parsed(row, 4)? };
    let (key, signature) = (PublicKey(row.get(5)?), Signature(row.get(6)?));
    Ok(RecordFields { statement, tag, version, origin, key, signature }.into())
}

/// From a whole row of `records`, after its arrival.
pub(super) fn arrival(row: &Row) -> Result<(u64, Record)> {
    Ok((unsigned(row, 13)?, record(row)?))
}

/// From a whole row of `events`, after its number.
pub(super) fn event(row: &Row) -> Result<(u64, Event)> {
    let record = record(row)?;
    let uri = match &record.statement {
        Statement::Post { uri } => Some(uri.clone()),
        _ => row.get_ref(7)?.as_str_or_null()?.map(|_| parsed(row, 7)).transpose()?,
    };
    Ok((unsigned(row, 9)?, Event { time: unsigned(row, 10)?, record, uri }))
}

pub(super) fn parsed<T: FromStr<Err = Problem>>(row: &Row, column: usize) -> Result<T> {
    row.get_ref(column)?.as_str()?.parse().map_err(|error| damaged(column, error))
}
