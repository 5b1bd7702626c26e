//! Adapters that break the contract, and what the runner leaves behind.

use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::Desk;

const HELLO: &str = r#"read line; printf '%s\n' '{"id":1,"ok":{"name":"<b>\u001b[2J&","version":"1","contract":1,"spec_versions":["0.1"],"profiles":[],"clocks":[]}}'"#;

/// Runs `body` against an adapter that has started a child, and returns once both have gone.
///
/// Both hold a named pipe open, so the pipe ends only when they do. If one stays, it writes there.
fn leaves_nothing(script: &str, body: impl FnOnce(&Desk)) {
    let desk = Desk::with_adapter(&format!(
        "exec 3>>alive; (sleep 60; echo survived >&3) >/dev/null 2>&1 & echo my last words >&2; {script}"
    ));
    let pipe = desk.path().join("alive");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let reader = std::thread::spawn(|| fs::read_to_string(pipe).unwrap());
    body(&desk);
    assert_eq!(reader.join().unwrap(), "");
    let names = fs::read_dir(desk.path()).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(names.filter(|name| name.to_string_lossy().starts_with("tagring-")).count(), 0);
}

fn is_reported(script: &str, flags: &str, complaint: &str) {
    leaves_nothing(script, |desk| {
        desk.test(flags).exits(2).complains(complaint).complains("my last words");
    });
}

#[test]
fn a_missing_adapter_is_named() {
    let desk = Desk::new();
    desk.run("test --adapter ./nowhere").exits(2).complains("cannot start the adapter `./nowhere`");
    desk.run("test --adapter ' '").exits(2).complains("command is empty");
    desk.run("test --adapter \"a 'b\"").exits(2).complains("unclosed quote");
}

#[test]
fn a_slip_in_the_command_is_named() {
    let desk = Desk::new();
    fs::create_dir(desk.path().join("my node")).unwrap();
    for (name, text) in [
        ("my node/run", "#!/bin/sh\n"),
        ("marked", "\u{feff}#!/bin/sh\n"),
        ("windows", "#!/bin/sh\r\n"),
        ("orphan", "#!/no/such/python\n"),
    ] {
        desk.write(name, text);
        fs::set_permissions(desk.path().join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    desk.write("plain", "");
    for (command, complaint) in [
        ("./my node/run", "The path ./my node/run has a space"),
        ("sh my node/run", "The path my node/run has a space"),
        ("'./my node'", "is a folder"),
        ("./marked", "starts with a byte order mark"),
        ("./windows", "has Windows line ends"),
        ("./orphan", "needs /no/such/python"),
        ("./plain", "is not executable"),
        ("orphan", "write ./orphan"),
        ("sh ~/adapter", "No shell runs the command, so `~/adapter`"),
        ("DEBUG=1 ./adapter", "No shell runs the command, so `DEBUG=1`"),
    ] {
        desk.run(&format!("test --adapter \"{command}\"")).exits(2).complains(complaint);
    }
}

#[test]
fn a_slip_in_a_response_is_named() {
    for (printed, complaint) in [
        (r#"\357\273\277{"id":1,"ok":{}}"#, "starts with a byte order mark"),
        (r"\377\376{\000", "the byte order mark of UTF-16"),
        (r#"{\000"\000"#, "it is in UTF-16"),
        (r#"{"id":1,"ok":"caf\351"}"#, "it is not UTF-8"),
        ("", "it is empty"),
        ("{", "write each response on one line"),
        ("{id: 1}", "it is not JSON"),
        (r#"{"id":1,"ok":{}}{"id":2"#, "more follows the object"),
        (r#"{"id":"1","ok":{}}"#, "`id`, as a whole number"),
        (r#"{"id":1,"result":{}}"#, "neither `ok` nor `error`"),
        (r#"{"id":1,"error":5}"#, "have to be strings"),
        (r#"{"id":1,"ok":{"contract":"1"}}"#, "expected a whole number"),
    ] {
        Desk::with_adapter(&format!("printf '{printed}\\n'"))
            .test("")
            .exits(2)
            .complains(complaint);
    }
}

#[test]
fn a_silent_adapter_is_killed() {
    is_reported("wait", "--timeout 2", "did not answer `hello` within 2 s");
}

#[test]
fn a_crashing_adapter_is_reported_with_its_status() {
    is_reported("exit 3", "", "ended (exit status: 3) before it answered `hello`");
}

#[test]
fn a_crash_in_a_check_is_an_adapter_error() {
    let script = format!("{HELLO}; read line; exit 4");
    let flags = "--filter 'vector/add/*' --jobs 1 --fail-fast";
    is_reported(&script, flags, "ended (exit status: 4) before it answered `eval`");
}

#[test]
fn a_babbling_adapter_is_quoted() {
    is_reported("yes 'listening on 80'", "", "logs belong on standard error:\n  listening on 80");
    is_reported("yes | tr -d '\\n'", "", "a line of over 4 MiB");
    is_reported(r#"echo '{"id":7,"ok":{}}'; wait"#, "", "with id 7, not 1");
    is_reported(r#"echo '{"id":1,"ok":{}}'; wait"#, "", "missing field `name`");
    is_reported(
        &format!("{}; wait", HELLO.replace("\"contract\":1", "\"contract\":2")),
        "",
        "speaks contract 2",
    );
}

#[test]
fn a_signal_ends_the_adapters_too() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        leaves_nothing(&format!("{HELLO}; read line; echo >ready; wait"), |desk| {
            assert!(
                Command::new("mkfifo").arg(desk.path().join("ready")).status().unwrap().success()
            );
            let mut command = desk.command("test --adapter 'sh adapter' --jobs 1");
            let mut runner = command.stdout(Stdio::null()).spawn().unwrap();
            fs::File::open(desk.path().join("ready")).unwrap().read_exact(&mut [0]).unwrap();
            kill_process(Pid::from_child(&runner), signal).unwrap();
            assert_eq!(runner.wait().unwrap().code(), Some(code));
        });
    }
}

#[test]
fn text_from_an_adapter_stays_text() {
    let desk = Desk::with_adapter(&format!(
        r#"{HELLO}; n=1; while read line; do n=$((n+1))
            printf '{{"id":%s,"error":"failed","detail":"%s"}}\n' $n '<script>\u001b[31m\u0000\nPASS all'
        done"#
    ));
    let run = desk.test("--filter 'vector/add/*' --jobs 1 --html r.html --junit r.xml").exits(1);
    let run = run.says(r"<script>\u{1b}[31m\u{0}");
    assert!(!run.stdout.contains(['\u{1b}', '\0']) && !run.stdout.contains("\nPASS"));
    for page in [desk.read("r.html"), desk.read("r.xml")] {
        assert!(
            page.contains("&lt;script&gt;") && !page.contains("<script") && !page.contains("<b>")
        );
    }
    assert!(!desk.read("r.xml").contains(['\u{1b}', '\0']));
}
