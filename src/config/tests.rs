use std::time::Duration;

use allhands_transports::LinkKind::{Shm, Tcp};

use super::*;

fn sources<'a>(config: &'a Config, variables: &[(&str, &str)]) -> Sources<'a> {
    Sources::new(config, variables.iter().map(|&(name, value)| (name.into(), value.into())))
}

fn parse(variable: &str, value: &str) -> Result<Settings> {
    Settings::parse(&sources(&Config::new(), &[(variable, value)]))
}

fn complaint<T>(result: Result<T>) -> String {
    match result {
        Err(Error::InvalidArgument { message, .. }) => message,
        _ => panic!("expected an InvalidArgument"),
    }
}

#[test]
fn each_variable_is_named_after_its_method() {
    for row in ROWS {
        assert_eq!(row.variable, format!("ALLHANDS_{}", row.method.to_uppercase()));
    }
}

#[test]
fn a_method_beats_a_variable_which_beats_the_default() {
    let config = Config::new().timeout(Duration::from_nanos(1_000_000_007));
    let variables = [("ALLHANDS_TIMEOUT", "nonsense"), ("ALLHANDS_LOST_AFTER", "2s")];
    let settings = Settings::parse(&sources(&config, &variables)).unwrap();
    assert_eq!(settings.timeout, Duration::from_nanos(1_000_000_007));
    assert_eq!(settings.lost_after, Duration::from_secs(2));
    assert_eq!(settings.key_expiry, Duration::from_secs(60));
}

#[test]
fn an_empty_variable_is_unset() {
    for row in ROWS {
        assert_eq!(sources(&Config::new(), &[(row.variable, " ")]).text(row).1, Origin::Default);
    }
}

#[test]
fn times_are_read_as_people_type_them() {
    let cases =
        [("30s", 30_000), (" 30 S ", 30_000), ("30", 30_000), ("1.5", 1500), ("2M", 120_000)];
    for (text, millis) in cases {
        assert_eq!(parse("ALLHANDS_TIMEOUT", text).unwrap().timeout.as_millis(), millis, "{text}");
    }
}

#[test]
fn the_longest_time_can_be_added_to_the_present() {
    let config = Config::new().timeout(Duration::MAX);
    let timeout = Settings::parse(&sources(&config, &[])).unwrap().timeout;
    assert!(std::time::Instant::now().checked_add(timeout).is_some());
}

#[test]
fn transports_ignore_case_spaces_and_order() {
    assert_eq!(parse("ALLHANDS_TRANSPORTS", " TCP , Shm,").unwrap().transports, [Shm, Tcp]);
}

#[test]
fn addresses_keep_their_meaning() {
    for text in ["Leader.example:29500", "[::1]:7", "127.0.0.1:65535"] {
        let address = parse("ALLHANDS_RENDEZVOUS", text).unwrap().rendezvous.unwrap();
        assert_eq!(address.to_string(), text.to_lowercase());
    }
}

#[test]
fn a_malformed_value_is_named_with_what_was_expected() {
    for (variable, value, expected) in [
        ("ALLHANDS_RANK", "-1", "a whole number"),
        ("ALLHANDS_SIZE", "four", "a whole number"),
        ("ALLHANDS_VERBS_PORT", "256", "a whole number from 0 to 255"),
        ("ALLHANDS_TIMEOUT", "soon", "a time"),
        ("ALLHANDS_TIMEOUT", "0", "a time above zero"),
        ("ALLHANDS_TRANSPORTS", "shm,udp", "one or more of shm"),
        ("ALLHANDS_TRANSPORTS", ",", "one or more of shm"),
        ("ALLHANDS_RENDEZVOUS", "leader", "a host and a port"),
        ("ALLHANDS_RENDEZVOUS", "leader:0", "a host and a port"),
        ("ALLHANDS_RENDEZVOUS", "::1:29500", "a host and a port"),
        ("ALLHANDS_RENDEZVOUS", "tcp://leader:29500", "a host and a port"),
    ] {
        let message = complaint(parse(variable, value));
        let start = format!("{variable} is {value:?}: expected {expected}");
        assert!(message.starts_with(&start), "{message}");
    }
}

#[test]
fn a_rank_must_lie_within_a_possible_size() {
    assert!(complaint(Config::new().rank(4).size(4).resolve()).contains("expected 0 to 3"));
    assert!(complaint(Config::new().size(0).resolve()).contains("the size is 0"));
}

#[test]
fn a_misspelt_variable_is_reported_with_the_nearest_name() {
    let names = [
        "ALLHANDS_TIMOUT",
        "ALLHANDS_TUNE",
        "ALLHANDS_TEST_X",
        "ALLHANDS_MPI_X",
        "PATH",
        "allhands_rank",
    ];
    let config = Config::new();
    let found: Vec<_> = sources(&config, &names.map(|name| (name, "1"))).misspellings().collect();
    assert_eq!(
        found,
        [
            "ALLHANDS_TIMOUT is not a setting and is ignored; did you mean ALLHANDS_TIMEOUT?",
            "allhands_rank is not a setting and is ignored; did you mean ALLHANDS_RANK?",
        ]
    );
}

#[test]
fn the_secret_never_shows() {
    let config = Config::new().secret("swordfish");
    let shown = format!("{config:?} {:?}", config.describe().unwrap());
    assert!(shown.contains("<hidden>") && !shown.contains("swordfish"), "{shown}");
}

#[test]
fn sizes_are_binary_however_they_are_spelt() {
    for text in ["1M", "1MiB", " 1 mb ", "1024k", "1048576", "1048576 B"] {
        assert_eq!(parse_bytes(text).unwrap(), 1 << 20, "{text}");
    }
    for text in ["", "M", "-1", "1.5M", "1x", "1kk", "99999999999T"] {
        assert!(complaint(parse_bytes(text)).contains("is not a size"), "{text}");
    }
}
