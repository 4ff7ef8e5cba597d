//! Holds the JSON Schemas in `schemas/` to the types. `DISTPROOF_SCHEMAS=write` makes them anew.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use crate::encoding::digest::Digest;
use crate::verify::observation::SubjectPath;

/// For a type whose JSON form is written by hand.
macro_rules! described {
    ($type:ty, $name:literal, $schema:tt) => {
        impl JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                $name.into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

/// Stands for `jiff::Timestamp`.
pub(crate) struct Time;

described!(Time, "Time", { "type": "string", "format": "date-time" });
described!(Digest, "Digest", { "type": "string", "pattern": "^[0-9a-f]{64}$" });
described!(SubjectPath, "Path", {
    "description": "A string, or the bytes in hex when they are not UTF-8.",
    "oneOf": [{ "type": "string" }, { "type": "object", "properties": { "hex": { "type": "string" } }, "required": ["hex"] }]
});

fn check<T: JsonSchema>(name: &str) {
    let mut schema = SchemaSettings::draft2020_12()
        .into_generator()
        .into_root_schema_for::<T>();
    schema.insert(
        "title".into(),
        format!("distproof {name}, version 1").into(),
    );
    let text = serde_json::to_string_pretty(&schema).unwrap_or_default() + "\n";
    let path = format!("{}/schemas/{name}.schema.json", env!("CARGO_MANIFEST_DIR"));
    if std::env::var("DISTPROOF_SCHEMAS").is_ok_and(|mode| mode == "write") {
        assert!(std::fs::write(&path, &text).is_ok());
    }
    assert!(
        std::fs::read_to_string(&path).is_ok_and(|stored| stored == text),
        "{path} is out of date; run with DISTPROOF_SCHEMAS=write"
    );
}

#[test]
fn the_schemas_are_those_of_the_types() {
    check::<crate::verify::observation::Observation>("observation");
    check::<crate::verify::bundle::Manifest>("manifest");
    check::<crate::verify::trust::Document>("policy");
    check::<crate::verify::verdict::Verdict>("verdict");
}
