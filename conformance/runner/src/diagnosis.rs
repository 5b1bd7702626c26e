//! Naming the slips with which a first adapter fails: in its command, and in what it prints.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::Value;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// What is wrong with a command that did not get as far as `hello`, if that can be seen.
pub(crate) fn of_command(words: &[String]) -> Option<String> {
    split_path(words).or_else(|| needs_a_shell(words)).or_else(|| of_program(&words[0]))
}

fn split_path(words: &[String]) -> Option<String> {
    let runs = (2..=words.len()).flat_map(|length| words.windows(length));
    let path = runs.map(|run| run.join(" ")).find(|path| Path::new(path).exists())?;
    Some(format!(
        "The path {path} has a space, so it was taken for several words. Quote it within the \
         command, as in --adapter '\"{path}\"'."
    ))
}

fn needs_a_shell(words: &[String]) -> Option<String> {
    let is_syntax = |word: &&String| {
        ["|", "||", "&&", ";", "&", "<"].contains(&word.as_str())
            || ["~", "$", ">", "2>"].iter().any(|start| word.starts_with(start))
    };
    let is_setting = |word: &&String| word.contains('=') && !Path::new(word).exists();
    let word = words.first().filter(is_setting).or_else(|| words.iter().find(is_syntax))?;
    // What follows `-c` is for a shell already.
    let has_shell = words.iter().any(|word| word == "-c");
    (!has_shell).then(|| {
        format!("No shell runs the command, so `{word}` is taken as it is. Use sh -c '...'.")
    })
}

fn of_program(program: &str) -> Option<String> {
    let metadata = std::fs::metadata(program).ok()?;
    let mut start = Vec::new();
    if metadata.is_file() {
        std::fs::File::open(program).ok()?.take(256).read_to_end(&mut start).ok()?;
    }
    let line = start.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let interpreter = line.strip_prefix(b"#!").map(String::from_utf8_lossy);
    let interpreter = interpreter.as_deref().and_then(|line| line.split_whitespace().next());
    let fault = if metadata.is_dir() {
        "is a folder. Name the program in it".to_owned()
    } else if !program.contains('/') {
        format!("is looked for on the PATH. For the file here, write ./{program}")
    } else if metadata.permissions().mode() & 0o111 == 0 {
        "is not executable. Use chmod +x, or name its interpreter first".to_owned()
    } else if line.starts_with(BYTE_ORDER_MARK) {
        "starts with a byte order mark, which hides its #! line".to_owned()
    } else if interpreter.is_some() && line.ends_with(b"\r") {
        "has Windows line ends, which spoil its #! line".to_owned()
    } else {
        let missing = interpreter.filter(|path| !Path::new(path).exists())?;
        format!("needs {missing}, which is not there")
    };
    Some(format!("{program} {fault}."))
}

/// Why a line is no response.
pub(crate) fn of_line(line: &[u8]) -> &'static str {
    let text = line.trim_ascii();
    let mut values = serde_json::Deserializer::from_slice(text).into_iter::<Value>();
    if line.starts_with(BYTE_ORDER_MARK) {
        return "it starts with a byte order mark; write UTF-8 without one";
    } else if line.starts_with(b"\xff\xfe") || line.starts_with(b"\xfe\xff") {
        return "it starts with the byte order mark of UTF-16; write UTF-8 without one";
    } else if line.starts_with(b"{\0") || line.starts_with(b"\0{") {
        return "it is in UTF-16; write UTF-8";
    } else if str::from_utf8(line).is_err() {
        return "it is not UTF-8";
    }
    match values.next() {
        None => "it is empty",
        Some(Ok(Value::Object(_))) if values.byte_offset() < text.len() => {
            "more follows the object; end each response with a line feed"
        }
        Some(Ok(Value::Object(fields))) => {
            if !fields.contains_key("ok") && !fields.contains_key("error") {
                "it has neither `ok` nor `error`, and logs belong on standard error"
            } else if !fields.get("id").is_some_and(Value::is_u64) {
                "it needs the command's `id`, as a whole number"
            } else {
                "`error` and `detail` have to be strings"
            }
        }
        Some(Err(cause)) if text.starts_with(b"{") && cause.is_eof() => {
            "the object does not end; write each response on one line"
        }
        Some(Err(_)) if text.starts_with(b"{") => "it is not JSON",
        _ => "logs belong on standard error",
    }
}
