//! Shared plumbing for the JSON forms of values.

use crate::limits::MAX_INTEGER;

/// Gives a `FromStr + Display` type its JSON form and schema.
macro_rules! json_string {
    ($name:ident, $description:expr, { $($rule:tt)* }) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                from.deserialize_str($crate::text::Parsed(std::marker::PhantomData))
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": "string", "description": $description, $($rule)* })
            }
        }
    };
}

/// Parses a JSON string where it lies, without a copy.
pub(crate) struct Parsed<T>(pub(crate) std::marker::PhantomData<T>);

impl<T: std::str::FromStr<Err = crate::Problem>> serde::de::Visitor<'_> for Parsed<T> {
    type Value = T;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(|problem: crate::Problem| E::custom(problem.detail))
    }
}

/// Gives a newtype over `Arc<str>` its views as text.
macro_rules! string_views {
    ($name:ident) => {
        impl $name {
            /// The text as it travels.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

/// Finishes structs that derive serde with `remote = "Self"`, so that they are read from JSON
/// objects only. A plain derive would also take an array of the fields' values.
macro_rules! json_objects {
    ($($name:ident),*) => {$(
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                Self::serialize(self, serializer)
            }
        }

        $crate::text::read_from_objects!($name);
    )*};
}

/// The half of [`json_objects`] that reads.
macro_rules! read_from_objects {
    ($name:ident) => {
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                struct Object;

                impl<'de> serde::de::Visitor<'de> for Object {
                    type Value = $name;

                    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                        f.write_str("an object")
                    }

                    fn visit_map<A: serde::de::MapAccess<'de>>(
                        self,
                        map: A,
                    ) -> Result<$name, A::Error> {
                        $name::deserialize(serde::de::value::MapAccessDeserializer::new(map))
                    }
                }

                from.deserialize_map(Object)
            }
        }
    };
}

/// Finishes enums that derive serde with `remote = "Self"`, so that they are read from strings only.
/// A plain derive would also take `{"name": null}`.
macro_rules! json_names {
    ($($name:ident),*) => {$(
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                Self::serialize(self, serializer)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                let name = <String as serde::Deserialize>::deserialize(from)?;
                Self::deserialize(serde::de::value::StringDeserializer::new(name))
            }
        }
    )*};
}

/// Gives the bodies of messages and calls their common traits.
macro_rules! bodies {
    ($($item:item)*) => {
        $(#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)] $item)*
    };
}

pub(crate) use {bodies, json_names, json_objects, json_string, read_from_objects, string_views};

/// Reads an optional list or map, for which null means empty.
pub(crate) fn or_empty<'de, D, T>(from: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: serde::Deserialize<'de> + Default,
{
    Ok(<Option<T> as serde::Deserialize>::deserialize(from)?.unwrap_or_default())
}

/// Reads an integer no larger than [`MAX_INTEGER`].
pub(crate) fn wire_integer<'de, D: serde::Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    match <u64 as serde::Deserialize>::deserialize(from)? {
        number @ ..=MAX_INTEGER => Ok(number),
        number => Err(serde::de::Error::custom(format!("{number} is over 2^53 - 1"))),
    }
}

/// As [`wire_integer`], for a field that may be null.
pub(crate) fn optional_integer<'de, D>(from: D) -> Result<Option<u64>, D::Error>
where
    D: serde::Deserializer<'de>,
{
    let number = <Option<u64> as serde::Deserialize>::deserialize(from)?;
    number.map(|n| wire_integer(serde::de::IntoDeserializer::into_deserializer(n))).transpose()
}

/// Reads exactly `2 * N` lower-case hex digits.
pub(crate) fn from_hex<const N: usize>(text: &str, what: &str) -> Result<[u8; N], crate::Problem> {
    let mut bytes = [0; N];
    // `any` would stop early, and so look at one byte at a time.
    if text.bytes().fold(false, |found, b| found | b.is_ascii_uppercase())
        || hex::decode_to_slice(text, &mut bytes).is_err()
    {
        let digits = 2 * N;
        return Err(crate::Code::Malformed
            .because(format!("{what} must be {digits} lower-case hex digits")));
    }
    Ok(bytes)
}

/// An address in a signed text, where it may have only one form.
pub(crate) fn address_in_hex(address: std::net::IpAddr) -> String {
    match address {
        std::net::IpAddr::V4(v4) => hex::encode(v4.to_ipv6_mapped().octets()),
        std::net::IpAddr::V6(v6) => hex::encode(v6.octets()),
    }
}

/// Quotes untrusted text for a message: escaped, and cut to a length that stays readable.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
