use std::process::ExitCode;

use anyhow::Result;
use reeve_formats::Escaped;
use serde_json::json;

use crate::{
    exit::exit_code,
    flags::{access::AccessFlags, target::TargetFlags},
    terminal::{Output, note},
};

#[derive(clap::Args)]
pub(crate) struct CanI {
    #[command(flatten)]
    access: AccessFlags,
    /// The user [default: the kubeconfig's]. An account is system:serviceaccount:NAMESPACE:NAME
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,
    /// A group of the user's; it may be given several times
    #[arg(long = "as-group", value_name = "GROUP")]
    groups: Vec<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    target: TargetFlags,
}

impl CanI {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        let (target, plugins) = self.target.authorizers().await?;
        let authorizers = self.access.authorizers(&target, plugins.decisions());
        let answer = authorizers.can_i(self.access.question(&target)?, &target, self.user, self.groups, note).await?;
        let text = format!("{} - {}\n", if answer.allowed { "yes" } else { "no" }, Escaped(&answer.reason));
        self.output.print(&json!(answer), &text)?;
        Ok(exit_code(answer.allowed))
    }
}
