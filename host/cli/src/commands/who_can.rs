use anyhow::Result;

use crate::{
    flags::{access::AccessFlags, target::TargetFlags},
    terminal::{Output, note, table},
};

#[derive(clap::Args)]
pub(crate) struct WhoCan {
    #[command(flatten)]
    access: AccessFlags,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    target: TargetFlags,
}

impl WhoCan {
    pub(crate) async fn run(self) -> Result<()> {
        let (target, plugins) = self.target.authorizers().await?;
        let authorizers = self.access.authorizers(&target, plugins.decisions());
        let allowed = authorizers.who_can(&self.access.question(&target)?, note).await?;
        let rows = allowed.iter().map(|one| [one.kind.into(), one.name.clone(), one.reason.clone()]);
        self.output.print(&allowed, &table(["KIND", "NAME", "REASON"], rows))
    }
}
