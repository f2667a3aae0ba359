//! The build, the settings and this host.

use allhands::Config;
use allhands::config::{Launcher, Origin, Setting};
use anyhow::{Context, Result};

use super::section;

pub(super) fn report(config: &Config) -> Result<String> {
    let features = [("sim", cfg!(feature = "sim")), ("verbs", cfg!(feature = "verbs"))];
    let features = features.map(|(name, is_on)| format!("{}{name}", if is_on { '+' } else { '-' }));
    let settings = config.describe()?;
    let interfaces = allhands_transports::net::interfaces().context("listing addresses")?;
    let addresses = interfaces.into_iter().map(|(name, address)| vec![name, address.to_string()]);
    Ok([
        format!("allhands {} ({})\n", env!("CARGO_PKG_VERSION"), features.join(" ")),
        section("Settings", settings.iter().map(setting).collect()),
        section("Launcher", vec![vec![launcher(&settings)]]),
        section("Addresses", addresses.collect()),
        section("RDMA", rdma(config)?.lines().map(|line| vec![line.into()]).collect()),
    ]
    .concat())
}

fn setting(Setting { variable, value, origin, .. }: &Setting) -> Vec<String> {
    let origin = match (origin, value) {
        (Origin::Method, _) => "code",
        (Origin::Variable, _) => "environment",
        (Origin::Default, Some(_)) => "default",
        (Origin::Default, None) => "unset",
    };
    vec![variable.to_string(), origin.into(), value.clone().unwrap_or_default()]
}

fn launcher(settings: &[Setting]) -> String {
    let is_set = |name| settings.iter().any(|it| it.variable == name && it.value.is_some());
    match (is_set("ALLHANDS_RANK") && is_set("ALLHANDS_SIZE"), Launcher::detect()) {
        (true, None) => "none needed: the settings give the rank and the size".into(),
        (true, Some(launcher)) => {
            format!("{launcher}, unused: the settings give the rank and the size")
        }
        (false, Some(launcher)) => launcher.to_string(),
        (false, None) => "none".into(),
    }
}

#[cfg(feature = "verbs")]
fn rdma(config: &Config) -> Result<String> {
    Ok(config.survey_rdma()?.to_string())
}

#[cfg(not(feature = "verbs"))]
fn rdma(_: &Config) -> Result<String> {
    Ok("not used, because this build lacks the cargo feature `verbs`".into())
}
