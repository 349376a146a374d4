//! Times an edited plugin in each language, from the drop of its module until it serves.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use reeve_harness::machine::Machine;
use reeve_harness::report::Target::AtMost;
use reeve_harness::report::Unit::{Mebibytes, Seconds};
use reeve_harness::report::{Figure, Report, highest, mebibytes};
use reeve_harness::{Engine, Patience, plugin};
use tempfile::TempDir;
use tokio::time::sleep;

const EDITS: u32 = 5;
/// How each template starts its reason for a refusal.
const REASON: &str = "the Deployment needs";
/// With this many more at each edit, an interpreter's heap outgrows its memory several times.
const NAMES_PER_EDIT: u32 = 10_000;
const CLOSELY: Patience = Patience { deadline: Duration::from_secs(600), interval: Duration::from_millis(10) };

struct Language {
    name: &'static str,
    /// For `reeve plugin new --lang`.
    flag: &'static str,
    source: &'static str,
    /// A line that builds a table of `COUNT` names as the plugin starts.
    table: &'static str,
    target_seconds: f64,
    /// Of the module's size, its first version, its edits and the slowest of them.
    ids: [&'static str; 4],
}

const LANGUAGES: [Language; 3] = [
    Language {
        name: "Rust",
        flag: "rust",
        source: "src/lib.rs",
        table: "",
        target_seconds: 0.5,
        ids: ["rust_size", "rust_first", "rust_edit", "rust_slowest"],
    },
    Language {
        name: "Python",
        flag: "python",
        source: "plugin.py",
        table: "NAMES = [f'team-{number}' for number in range(COUNT)]",
        target_seconds: 3.0,
        ids: ["python_size", "python_first", "python_edit", "python_slowest"],
    },
    Language {
        name: "JavaScript",
        flag: "js",
        source: "plugin.js",
        table: "globalThis.names = Array.from({ length: COUNT }, (_, number) => `team-${number}`);",
        target_seconds: 3.0,
        ids: ["js_size", "js_first", "js_edit", "js_slowest"],
    },
];

pub(crate) async fn run(reeve: &Path) -> Result<Report> {
    let (reeve, mut figures) = (reeve.canonicalize()?, Vec::new());
    for language in &LANGUAGES {
        let modules = build_versions(&reeve, language)?;
        let mut engine = Engine::empty(&reeve)?;
        fs::create_dir(engine.directory().join("plugins"))?;
        engine.start().await?;
        let mut times = drop_each(&engine, &modules).await.map_err(|error| engine.explain(error))?;

        let (name, [size, first, edit, slowest]) = (language.name, language.ids);
        let first_time = times.remove(0);
        let slowest = Figure::new(slowest, "The slowest of those", Seconds, highest(&times));
        figures.extend([
            Figure::new(size, format!("A {name} plugin's module"), Mebibytes, mebibytes(modules[0].len() as u64)),
            Figure::new(first, "Its first version, from drop to serving", Seconds, first_time),
            Figure::median(edit, "An edited version", Seconds, times),
            slowest.with_target(AtMost(language.target_seconds)),
        ]);
    }
    Ok(Report { benchmark: "edit", machine: Machine::alone()?, figures })
}

/// The default template, and then each edit of it. They are built first, so that no build competes with a load.
fn build_versions(reeve: &Path, language: &Language) -> Result<Vec<Vec<u8>>> {
    let folder = TempDir::with_prefix("reeve-edit-")?;
    let run = |arguments: &[&str]| {
        let mut command = Command::new(reeve);
        command.args(arguments).current_dir(&folder).env("CARGO_NET_OFFLINE", "true").env_remove("CARGO_TARGET_DIR");
        let output = command.output()?;
        ensure!(output.status.success(), "reeve {arguments:?} failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    };
    run(&["plugin", "new", "owners", "--lang", language.flag])?;
    let source = folder.path().join("owners").join(language.source);
    let template = fs::read_to_string(&source)?;
    ensure!(template.contains(REASON), "the template no longer says {REASON:?}");

    let mut modules = Vec::new();
    for edit in 0..=EDITS {
        eprintln!("Building {} version {edit} of {EDITS}", language.name);
        // Each reason has another length, which moves the data after it, as most edits do.
        let reason = format!("{}{REASON}", "edited: ".repeat(edit as usize));
        let table = language.table.replace("COUNT", &(edit * NAMES_PER_EDIT).to_string());
        fs::write(&source, format!("{}\n{table}\n", template.replace(REASON, &reason)))?;
        run(&["plugin", "build", "owners"])?;
        modules.push(fs::read(folder.path().join("owners/owners.wasm"))?);
    }
    Ok(modules)
}

async fn drop_each(engine: &Engine, modules: &[Vec<u8>]) -> Result<Vec<f64>> {
    let mut times = Vec::new();
    for module in modules {
        // This is no multiple of the time between the engine's looks at the directory, so drops land all over it.
        sleep(Duration::from_millis(1037)).await;
        let (digest, began) = (plugin::digest(module), Instant::now());
        engine.drop_plugin("owners", module)?;
        CLOSELY.until("the new version to serve", async || engine.ensure_serving("owners", &digest).await).await?;
        times.push(began.elapsed().as_secs_f64());
    }
    Ok(times)
}
