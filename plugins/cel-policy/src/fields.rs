//! Reads the fields that hold a policy's expressions. An unknown field is a fault.

use reeve_cel::{AuditAnnotation, Named, Validation};
use reeve_sdk::{Fault, Field};

/// The field's text, which must be one of these if it is there.
pub fn one_of<'a>(field: &Field<'a>, allowed: &[&str]) -> Result<Option<&'a str>, Fault> {
    match field.text()? {
        Some(text) if !allowed.contains(&text) => Err(field.invalid(format_args!("must be {}", allowed.join(" or ")))),
        text => Ok(text),
    }
}

/// A list of variables or of match conditions.
pub fn named(list: &Field) -> Result<Vec<Named>, Fault> {
    each(list, |field| {
        field.expect_only(&["name", "expression"])?;
        let name = field.get("name").required_text()?.into();
        Ok(Named { name, expression: field.get("expression").required_text()?.into() })
    })
}

pub fn validations(list: &Field) -> Result<Vec<Validation>, Fault> {
    const REASONS: [&str; 4] = ["Unauthorized", "Forbidden", "Invalid", "RequestEntityTooLarge"];
    each(list, |field| {
        field.expect_only(&["expression", "message", "messageExpression", "reason"])?;
        Ok(Validation {
            expression: field.get("expression").required_text()?.into(),
            message: field.get("message").text()?.unwrap_or_default().into(),
            message_expression: field.get("messageExpression").text()?.unwrap_or_default().into(),
            reason: one_of(&field.get("reason"), &REASONS)?.map(String::from),
        })
    })
}

pub fn audit_annotations(list: &Field) -> Result<Vec<AuditAnnotation>, Fault> {
    each(list, |field| {
        field.expect_only(&["key", "valueExpression"])?;
        let key = field.get("key").required_text()?.into();
        Ok(AuditAnnotation { key, value_expression: field.get("valueExpression").required_text()?.into() })
    })
}

/// Completes the path of a fault from compiling, which starts within the spec.
pub fn in_spec(fault: Fault) -> Fault {
    let field = format!("spec.{}", fault.field);
    fault.at(field)
}

fn each<T>(list: &Field, read: fn(&Field) -> Result<T, Fault>) -> Result<Vec<T>, Fault> {
    list.items()?.iter().map(read).collect()
}
