//! JSON Schemas and the OpenAPI document, generated from the types that nodes use.

use schemars::generate::SchemaSettings;
use schemars::{Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use crate::limits::MAX_INTEGER;
use crate::message::Operation;
use crate::{NodeDocument, Problem, Record, SPEC_VERSION, adapter, local, problem, vector};

type Describe = fn(&mut SchemaGenerator) -> Schema;

fn of<T: schemars::JsonSchema>() -> Describe {
    SchemaGenerator::subschema_for::<T>
}

/// One call of the local API.
pub struct LocalCall {
    /// `get`, with its input in the query, or `post`, with its input as the body.
    pub method: &'static str,
    /// The last segment of the path.
    pub name: &'static str,
    summary: &'static str,
    input: Option<Describe>,
    answer: Describe,
}

/// Every call of the local API.
pub fn local_calls() -> Vec<LocalCall> {
    use local::*;
    let call =
        |method, name, summary, input, answer| LocalCall { method, name, summary, input, answer };
    let (listings, subscriptions) = (of::<Listings>(), of::<Subscriptions>());
    vec![
        call("post", "posts", "List a post under tags", Some(of::<PublishCall>()), listings),
        call("post", "retract", "Take a post off tags", Some(of::<RetractCall>()), listings),
        call("get", "posts", "How far a post has come", Some(of::<PostQuery>()), listings),
        call("post", "subscribe", "Follow tags", Some(of::<TagsCall>()), subscriptions),
        call("post", "unsubscribe", "Stop following", Some(of::<TagsCall>()), subscriptions),
        call("get", "subscriptions", "The tags followed", None, subscriptions),
        call("get", "events", "What arrived", Some(of::<EventsQuery>()), of::<Events>()),
        call("get", "history", "A tag's posts", Some(of::<HistoryQuery>()), of::<HistoryPage>()),
        call("get", "lookup", "The owner of a key", Some(of::<LookupQuery>()), of::<Owner>()),
        call("get", "status", "What the node knows", None, of::<Status>()),
    ]
}

/// The generated files of `spec/`: each one's path and content.
pub fn files() -> Vec<(String, String)> {
    let mut files = vec![("openapi.json".to_owned(), openapi())];
    let mut add = |name: String, describe: &dyn Fn(&mut SchemaGenerator) -> Schema| {
        let mut generator = SchemaSettings::draft2020_12().into_generator();
        let mut schema = json!({ "$schema": schemars::consts::meta_schemas::DRAFT2020_12 });
        if let (Value::Object(root), Value::Object(described)) =
            (&mut schema, describe(&mut generator).to_value())
        {
            root.extend(described);
        }
        schema["$defs"] = generator.take_definitions(true).into();
        files.push((format!("schemas/{name}.json"), schema));
    };
    for operation in Operation::ALL {
        add(format!("{}-request", operation.name()), &|g| operation.schemas(g).0);
        add(format!("{}-reply", operation.name()), &|g| operation.schemas(g).1);
    }
    for (name, describe) in [
        ("record", of::<Record>()),
        ("node-document", of::<NodeDocument>()),
        ("problem", of::<Problem>()),
        ("vector-file", of::<vector::VectorFile>()),
        ("scenario", of::<crate::scenario::Scenario>()),
        ("adapter-command", of::<adapter::Command>()),
        ("adapter-response", of::<adapter::Response>()),
        ("adapter-hello", of::<adapter::Hello>()),
        ("adapter-started", of::<adapter::Started>()),
        ("adapter-ticked", of::<adapter::Ticked>()),
    ] {
        add(name.to_owned(), &describe);
    }
    files[1..].iter_mut().for_each(|(_, schema)| drop_formats(schema));
    files.into_iter().map(|(path, value)| (path, format!("{value:#}\n"))).collect()
}

/// Strict validators refuse a format that they do not know, such as `uint8`. Ranges say as much.
fn drop_formats(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            if fields.get("format").is_some_and(Value::is_string) {
                let most = match fields.shift_remove("format").as_ref().and_then(Value::as_str) {
                    Some("uint32") => Some(u64::from(u32::MAX)),
                    Some("uint" | "uint64") => Some(MAX_INTEGER),
                    _ => None,
                };
                if let Some(most) = most {
                    fields.entry("maximum").or_insert(json!(most));
                }
            }
            fields.values_mut().for_each(drop_formats);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_formats),
        _ => {}
    }
}

fn openapi() -> Value {
    let settings = SchemaSettings::draft2020_12();
    let mut generator =
        settings.with(|s| s.definitions_path = "/components/schemas".into()).into_generator();
    let refusal = generator.subschema_for::<Problem>();
    let responses = |ok: Schema| {
        json!({
            "200": { "description": "Done", "content": { "application/json": { "schema": ok } } },
            "default": {
                "description": "Refused",
                "content": { problem::MEDIA_TYPE: { "schema": refusal } },
            },
        })
    };
    let body = |schema: Schema| json!({ "required": true, "content": { "application/json": { "schema": schema } } });

    let mut paths = json!({ "/v1/node": { "get": {
        "tags": ["peer"],
        "operationId": "peer-node",
        "summary": "Read a node's description and keys",
        "responses": responses(generator.subschema_for::<NodeDocument>()),
    }}});
    for operation in Operation::ALL {
        let (request, reply) = operation.schemas(&mut generator);
        paths[format!("/v1/{}", operation.name())]["post"] = json!({
            "tags": ["peer"],
            "operationId": format!("peer-{}", operation.name()),
            "summary": operation.summary(),
            "security": [{ "signature": [] }],
            "requestBody": body(request),
            "responses": responses(reply),
        });
    }
    for LocalCall { method, name, summary, input, answer } in local_calls() {
        let mut operation = json!({
            "tags": ["local"],
            "operationId": format!("local-{method}-{name}"),
            "summary": summary,
            "security": [{ "token": [] }],
        });
        match input.map(|describe| describe(&mut generator)) {
            Some(schema) if method == "post" => operation["requestBody"] = body(schema),
            Some(schema) => operation["parameters"] = query_parameters(&schema, &generator),
            None => {}
        }
        operation["responses"] = responses(answer(&mut generator));
        paths[format!("/v1/{name}")][method] = operation;
    }

    json!({
        "openapi": "3.1.0",
        "info": { "title": "tagring", "version": SPEC_VERSION },
        "tags": [
            { "name": "peer", "description": "Between nodes, under a node's base URL" },
            { "name": "local", "description": "For the application, on the local listener" },
        ],
        "paths": paths,
        "components": {
            "securitySchemes": {
                "signature": {
                    "type": "apiKey",
                    "in": "header",
                    "name": "Signature",
                    "description": "An RFC 9421 signature, as requests.md describes",
                },
                "token": { "type": "http", "scheme": "bearer" },
            },
            "schemas": generator.take_definitions(true),
        },
    })
}

/// The fields of the struct that `reference` points to, as OpenAPI query parameters.
fn query_parameters(reference: &Schema, generator: &SchemaGenerator) -> Value {
    let name = reference.get("$ref").and_then(Value::as_str).and_then(|r| r.rsplit('/').next());
    let definition = &generator.definitions()[name.expect("a query is a named struct")];
    let required = definition["required"].as_array().cloned().unwrap_or_default();
    let fields = definition["properties"].as_object().into_iter().flat_map(Map::iter);
    fields
        .map(|(name, schema)| {
            let required = required.contains(&json!(name));
            json!({ "name": name, "in": "query", "required": required, "schema": schema })
        })
        .collect()
}
