//! How a case ended, in any format.

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Outcome {
    /// The file that defines the case.
    pub suite: String,
    pub line: Option<usize>,
    /// Empty in a format that doesn't group its cases.
    pub test: String,
    /// Empty if this is about a whole test or file.
    pub case: String,
    #[serde(rename = "result")]
    pub status: Status,
    /// Why it did not pass. It may have several lines.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Pass,
    /// It ran, and the result was not the expected one.
    Fail,
    /// It could not be run.
    Error,
    Skip,
}

impl Outcome {
    /// For a file none of whose cases could be run.
    pub fn of_broken_file(suite: &str, why: impl ToString) -> Self {
        let (test, case) = Default::default();
        Self { suite: suite.to_owned(), line: None, test, case, status: Status::Error, message: why.to_string() }
    }

    /// `TEST/CASE`, or whichever of the two there is.
    pub fn name(&self) -> String {
        let parts = [&*self.test, &*self.case];
        Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("/")
    }
}
