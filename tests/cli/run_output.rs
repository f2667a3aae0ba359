//! How `allhands run` passes on output.

use crate::job::Job;

#[test]
fn lines_written_in_pieces_arrive_whole() {
    let script = "for i in $(seq 500); do printf $R; printf $R; echo $R; done";
    let expected = ["000", "111", "222", "333"].map(|line| [line; 500]).concat();
    assert_eq!(Job::run("-n 4", script).finish().sorted_lines(), expected);
}

#[test]
fn streams_stay_apart_and_bytes_untouched() {
    let outcome = Job::run("-n 1", r"printf 'a\377\0\r\n\nend'; printf oops >&2").finish();
    assert_eq!(outcome.stdout, b"a\xff\0\r\n\nend");
    assert_eq!(outcome.stderr, "oops");
}

#[test]
fn unfinished_last_lines_do_not_run_together() {
    let outcome = Job::run("-n 2 --tag", r"printf 'a\nb'").finish();
    assert_eq!(outcome.sorted_lines(), ["[0] a", "[0] b", "[1] a", "[1] b"]);
}

#[test]
fn a_very_long_line_gets_one_tag() {
    let outcome = Job::run("-n 1 --tag", "head -c 5000000 /dev/zero").finish();
    assert!(outcome.stdout == [&b"[0] "[..], &vec![0; 5_000_000]].concat());
}

#[test]
fn a_closed_pipe_ends_the_job_quietly() {
    let outcome = Job::shell(r#"("$ALLHANDS" run -n 2 yes; echo $? >&2) | head -n 1"#).finish();
    assert_eq!((&outcome.stdout[..], &outcome.stderr[..]), (&b"y\n"[..], "141\n"));
}

#[test]
fn lost_output_is_a_failure() {
    let outcome = Job::shell(r#""$ALLHANDS" run -n 1 echo hello > /dev/full"#).finish();
    assert_eq!(outcome.code, Some(1));
    assert!(outcome.stderr.contains("No space left"), "{outcome:?}");
}
