//! Variables. Only a policy's own text is parsed for them, and what they give is data.

mod braces;
mod given;
mod images;
mod query;
mod reader;
mod references;
mod request;
mod scope;
mod template;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;
mod text;

pub(crate) use reeve_jmespath::as_text;

pub(crate) use self::{
    given::merge_given,
    images::ImageExtractors,
    query::{Query, Source, Variable},
    reader::Reader,
    references::resolve_references,
    scope::{Entries, Scope},
    template::Template,
    text::{MAX_BYTES, Part, Text},
};
