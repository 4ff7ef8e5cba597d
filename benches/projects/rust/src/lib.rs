//! Enough of a program to need build scripts and a procedural macro.

#[derive(serde::Serialize)]
pub struct Order {
    pub items: u32,
}

#[test]
fn an_order_is_written() {
    let written = serde_json::to_string(&Order { items: 2 }).unwrap();
    assert_eq!(written, r#"{"items":2}"#);
}
