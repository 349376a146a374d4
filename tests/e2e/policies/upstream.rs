//! Kubernetes' own test pods for the baseline level of 1.34, read from beside the checkout.

use std::fs;

use anyhow::{Result, ensure};

use super::installation::{Installation, Write};

#[tokio::test]
async fn kubernetes_own_test_pods_get_the_verdict_of_their_folder() -> Result<()> {
    let Some(data) = reeve_harness::upstream_data("pod-security") else { return Ok(()) };
    let installation = Installation::of("pod-security", None).await?;
    for (folder, is_refused) in [("pass", false), ("fail", true)] {
        let mut pods = 0;
        for entry in fs::read_dir(data.join(folder))? {
            let path = entry?.path();
            let file = path.display().to_string();
            for pod in reeve_formats::manifests(&file, &fs::read(&path)?)? {
                let denial = installation.denial(Write::create("pods", "shop", &pod.value)).await?;
                assert_eq!(denial.is_some(), is_refused, "{file}: {denial:?}");
                // A failed call is refused too.
                assert!(denial.iter().all(|why| why.contains("violates the baseline")), "{file}: {denial:?}");
                pods += 1;
            }
        }
        println!("{folder}: {pods} pods");
        ensure!(pods > 0, "{folder} holds no pods");
    }
    Ok(())
}
