use std::process::Command;

use anyhow::Result;
use reeve_harness::find_tool;

use crate::binary::CHECKOUT;

#[test]
fn prometheus_fires_the_alerts_on_policies_and_exemptions() -> Result<()> {
    let cases = format!("{CHECKOUT}/tests/e2e/roll_out/alerts.yaml");
    let output = Command::new(find_tool("promtool")?).args(["test", "rules", &cases]).output()?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
    Ok(())
}
