//! Networks that are set up wrongly or change, and what `doctor` says of them.

use std::path::PathBuf;

use serde_json::Value;

use crate::rig::{Running, eventually, tagring};

/// A node of a local network with four copies, set up by hand.
struct Host {
    dir: PathBuf,
    url: String,
    process: Option<Running>,
    _parent: tempfile::TempDir,
}

impl Host {
    fn new(number: usize, address: &str) -> Self {
        let (parent, domain) = (tempfile::tempdir().unwrap(), format!("n{number}.example"));
        let dir = parent.path().join("node");
        let args = ["--local", "--round-ms", "200", "--domain", &domain, "--address", address];
        let said =
            String::from_utf8(tagring("init", &dir, &args).output().unwrap().stdout).unwrap();
        let url = said.split("--seed ").nth(1).unwrap().split('`').next().unwrap().to_owned();
        Self { dir, url, process: None, _parent: parent }
    }

    /// All have the first as their seed.
    fn network(addresses: &[&str]) -> Vec<Self> {
        let mut hosts: Vec<Self> = Vec::new();
        for (number, address) in addresses.iter().enumerate() {
            let mut host = Self::new(number, address);
            if let Some(first) = hosts.first() {
                host.seed(&first.url);
            }
            host.start();
            hosts.push(host);
        }
        hosts
    }

    fn edit(&self, old: &str, new: &str) {
        let path = self.dir.join("tagring.toml");
        let settings = std::fs::read_to_string(&path).unwrap();
        assert!(settings.contains(old), "{settings}");
        std::fs::write(path, settings.replace(old, new)).unwrap();
    }

    fn seed(&self, url: &str) {
        self.edit("seeds = []", &format!("seeds = [{url:?}]"));
    }

    fn start(&mut self) {
        self.process = None;
        self.process = Some(Running::start(tagring("node", &self.dir, &[])));
        eventually("the node runs", || self.run("status", &[]).0 == 0);
    }

    fn run(&self, command: &str, args: &[&str]) -> (i32, String) {
        let output = tagring(command, &self.dir, args).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    }

    fn doctor_says(&self, status: i32, text: &str) {
        eventually(&format!("doctor exits {status} and says {text:?}"), || {
            let (code, said) = self.run("doctor", &[]);
            code == status && said.contains(text)
        });
    }
}

#[test]
fn nodes_that_share_a_net_are_named_and_a_young_network_is_only_a_warning() {
    let crowded = ["2001:db8:1::1", "2001:db8:1::2", "2001:db8:1:3::1", "2001:db8:1:4::1"];
    for host in &Host::network(&crowded) {
        host.doctor_says(1, "one host: n0.example, n1.example, n2.example, n3.example.");
    }
    let mut hosts = Host::network(&["2001:db8:1::1", "2001:db8:2::1", "2001:db8:3::1"]);
    hosts[1].doctor_says(0, "has 3 of the 4 hosts");
    let mut twin = Host::new(3, "2001:db8:3::2");
    twin.seed(&hosts[0].url);
    twin.start();
    hosts.push(twin);
    for host in &hosts {
        host.doctor_says(1, "one host: n2.example, n3.example.");
    }
}

#[test]
fn new_nodes_that_list_each_other_are_told_that_none_founds_a_ring() {
    let [mut a, mut b] = [1, 2].map(|n| Host::new(n, &format!("2001:db8:{n}::1")));
    a.seed(&b.url);
    b.seed(&a.url);
    a.start();
    b.start();
    a.doctor_says(1, "empty `seeds` on one");
    a.edit(&format!("{:?}", b.url), "");
    a.start();
    b.doctor_says(0, "it has joined the storage ring");
}

#[test]
fn a_node_that_stands_apart_from_its_seed_s_ring_fails() {
    let [mut a, mut b] = [1, 2].map(|n| Host::new(n, &format!("2001:db8:{n}::1")));
    a.start();
    b.start();
    b.doctor_says(0, "it is alone");
    // The running node does not have this seed, so it stays apart.
    b.seed(&a.url);
    b.doctor_says(1, "apart from the storage ring that n1.example is on");
}

#[test]
fn a_node_that_restarts_with_another_address_rejoins() {
    let mut hosts =
        Host::network(&["2001:db8:1::1", "2001:db8:2::1", "2001:db8:3::1", "2001:db8:4::1"]);
    // Another net, the same net, and then the founder.
    for (number, old, new) in [(1, "2::1", "9::1"), (2, "3::1", "3::2"), (0, "1::1", "8::1")] {
        hosts.iter().for_each(|host| host.doctor_says(0, "storage ring has hosts enough"));
        let host = &mut hosts[number];
        host.edit(&format!("db8:{old}"), &format!("db8:{new}"));
        host.doctor_says(1, "restart the node");
        host.start();
        host.doctor_says(0, "it has joined the storage ring");
        let uri = format!("https://n{number}.example/1");
        let tags: Vec<String> = (0..8).map(|tag| format!("tag{tag}")).collect();
        let args = ["--wait", &uri].into_iter().chain(tags.iter().map(String::as_str));
        assert_eq!(host.run("publish", &args.collect::<Vec<_>>()).0, 0);
        for tag in &tags {
            eventually("the node reads all holders, itself too", || {
                let (_, page) = host.run("history", &["--json", tag]);
                serde_json::from_str::<Value>(&page).is_ok_and(|page| page["complete"] == true)
            });
        }
    }
}
