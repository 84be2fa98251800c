//! Each kind of lock, from its text to the text of a key.

use crate::Result;
use crate::environment::{Declaration, Kind, Machine, Recipe};
use std::sync::Arc;

#[derive(Clone)]
struct Case {
    declaration: Declaration,
    files: Vec<(&'static str, String)>,
    platform: &'static str,
}

impl Case {
    /// The first file is the lock.
    fn new(kind: Kind, files: &[(&'static str, &str)]) -> Self {
        let python = matches!(kind, Kind::Uv | Kind::Requirements).then(|| "3.11".to_owned());
        let (target, groups, extras) = (files[0].0.to_owned(), Vec::new(), Vec::new());
        let files = files.iter().map(|(path, text)| (*path, text.to_string())).collect();
        Self {
            declaration: Declaration { kind, target, python, groups, extras, name: None },
            files,
            platform: "linux-x86_64",
        }
    }

    #[track_caller]
    fn edited(&self, from: &str, to: &str) -> Self {
        assert!(self.files.iter().any(|(_, text)| text.contains(from)), "no {from}");
        let files = self.files.iter().map(|(path, text)| (*path, text.replace(from, to))).collect();
        Self { files, ..self.clone() }
    }

    fn read(&self) -> Result<String> {
        let mut read =
            |path: &str| Ok(self.files.iter().find(|(name, _)| *name == path).map(|(_, text)| text.clone()));
        let recipe = Arc::new(Recipe::read("e", &self.declaration, String::new(), &mut read)?);
        let machine = Machine { platform: self.platform.to_owned(), python: recipe.python() };
        Ok(recipe.resolve(machine, None)?.text)
    }

    #[track_caller]
    fn text(&self) -> String {
        self.read().unwrap_or_else(|error| panic!("{}", error.full()))
    }

    #[track_caller]
    fn versions(&self) -> String {
        let text = self.text();
        let lines = text.lines().filter(|line| !line.starts_with('('));
        lines.map(|line| line.split(' ').take(2).collect::<Vec<_>>().join("=")).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    fn fails(&self, part: &str) {
        let error = self.read().unwrap_err();
        assert_eq!(error.cause(), crate::Cause::Usage);
        assert!(error.full().contains(part), "{}", error.full());
    }
}

fn uv() -> Case {
    let project = r#"
        project = { name = "Own", version = "1", dependencies = ["a[x] >=1, <2", "win; os_name == 'nt'"], optional-dependencies = { cpu = ["t"], gpu = ["t"] } }
        dependency-groups.dev = ["d"]"#;
    let lock = r#"
        version = 1
        requires-python = ">=3.10"
        [[package]]
        name = "own"
        source = { editable = "." }
        dependencies = [{ name = "a", extra = ["x"] }, { name = "win", marker = "os_name == 'nt'" }]
        optional-dependencies = { cpu = [{ name = "t", version = "1+cpu" }], gpu = [{ name = "t", version = "1" }] }
        dev-dependencies.dev = [{ name = "d" }]
        metadata.requires-dist = [
            { name = "a", extras = ["x"], specifier = "<2,>=1" }, { name = "win", marker = "os_name == 'nt'" },
            { name = "t", marker = "extra == 'cpu'" }, { name = "t", marker = "extra == 'gpu'" },
        ]
        metadata.requires-dev.dev = [{ name = "d" }]
        [[package]]
        name = "a"
        version = "1.5"
        source = { registry = "https://index.example/simple" }
        dependencies = [
            { name = "old", marker = "python_full_version < '3.11.3'" },
            { name = "d", marker = "extra == 'extra-3-own-gpu'" },
        ]
        optional-dependencies.x = [{ name = "git" }]
        wheels = [
            { url = "https://index.example/a-1.5-cp311-cp311-linux_x86_64.whl", hash = "sha256:here" },
            { url = "https://index.example/a-1.5-cp311-cp311-win_amd64.whl", hash = "sha256:elsewhere" },
        ]
        [[package]]
        name = "git"
        version = "1"
        source = { git = "https://index.example/g?tag=v1#commit" }
        "#;
    let mut lock = lock.to_owned();
    for (name, version) in [("old", "1"), ("win", "1"), ("d", "1"), ("t", "1"), ("t", "1+cpu")] {
        lock += &format!("[[package]]\nname = '{name}'\nversion = '{version}'\nsdist.hash = 'of-{name}'\n");
    }
    Case::new(Kind::Uv, &[("uv.lock", &lock), ("pyproject.toml", project)])
}

#[test]
fn a_uv_lock_selects_by_marker_extra_and_group() {
    let mut case = uv();
    assert_eq!(case.versions(), "a=1.5 git=1 old=1 own=1 python=3.11");
    case.declaration.extras = vec!["cpu".into()];
    assert_eq!(case.versions(), "a=1.5 git=1 old=1 own=1 python=3.11 t=1+cpu");
    case.declaration.extras = vec!["GPU".into()];
    assert_eq!(case.versions(), "a=1.5 d=1 git=1 old=1 own=1 python=3.11 t=1");
    (case.declaration.extras, case.declaration.groups) = (Vec::new(), vec!["dev".into()]);
    assert_eq!(case.versions(), "a=1.5 d=1 git=1 old=1 own=1 python=3.11");
    case.declaration.groups = vec!["deb".into()];
    case.fails("no group `deb`");
}

#[test]
fn a_key_holds_what_is_installed_and_no_more() {
    let case = uv();
    for (from, to) in
        [("index.example", "mirror.example"), ("elsewhere", "x"), ("of-d", "x"), ("of-win", "x")]
    {
        assert_eq!(case.edited(from, to).text(), case.text(), "{from}");
    }
    let setting = "tool.uv.no-binary = true\ndependency-groups.dev";
    for (from, to) in
        [(":here", ":x"), ("#commit", "#x"), ("of-old", "x"), ("dependency-groups.dev", setting)]
    {
        assert_ne!(case.edited(from, to).text(), case.text(), "{from}");
    }
}

#[test]
fn the_text_of_a_key_is_pinned() {
    let text = Case::new(Kind::Requirements, &[("r.txt", "A_b==1.0 --hash=sha256:2 --hash=sha256:1")]).text();
    let hash = blake3::hash(b"sha256:1\nsha256:2").to_hex();
    assert_eq!(text, format!("(kind) requirements\na-b 1.0 {}\npython 3.11", &hash[..32]));
}

#[test]
fn a_uv_lock_that_cannot_serve_is_refused() {
    let case = uv();
    for (from, to, message) in [
        (">=1, <2", ">=1.6", "behind pyproject.toml"),
        ("a[x] ", "a ", "behind pyproject.toml"),
        ("\"a[x] >=1, <2\", ", "", "still requires `a`"),
        ("[\"d\"]", "[\"d\", \"e\"]", "`uv lock`"),
        ("gpu = [\"t\"]", "gpu = [\"t>3\"]", "`uv lock`"),
        ("\"Own\"", "\"other\"", "lacks the project"),
        ("name = 'old'", "name = 'gone'", "lacks `old`"),
        ("version = 1\n", "version = 2\n", "upgrade pipe"),
        ("version = 1\n", "<<<<<<< HEAD\n", "uv.lock, line 2"),
        (">=3.10", ">=3.12", "needs Python >=3.12"),
        ("linux_x86_64", "linux_aarch64", "no file of a 1.5 for Python 3.11 on linux-x86_64"),
        ("//index.example/simple", "//me:secret@index.example/simple", "password"),
    ] {
        case.edited(from, to).fails(message);
    }
}

#[test]
fn requirements_must_all_be_pinned() {
    let commit = "a".repeat(40);
    let list = format!(
        "# note\n-i https://me:${{TOKEN}}@index.example\na==1 \\\n  --hash=sha256:1  # via\n-r more/r.txt\n-e .\n\
         w==1; os_name == 'nt'\ng @ git+https://index.example/g@{commit}\n"
    );
    let project = "project = { name = 'own', version = '2' }";
    let case = Case::new(
        Kind::Requirements,
        &[("r.txt", &list), ("more/r.txt", "b[x]===2"), ("pyproject.toml", project)],
    );
    assert_eq!(case.versions(), "a=1 b=2 g=* own=2 python=3.11");
    assert_eq!(case.edited("index.example", "mirror.example").text(), case.text());
    case.edited("===2", ">=2").fails("r.txt, line 1: `b[x]>=2` is not pinned");
    case.edited(&commit, "main").fails("uv pip compile");
    case.edited("b[x]===2", "-r r.txt").fails("cycle");
    case.edited("# note", "--target x").fails("unknown option");
}

#[test]
fn an_explicit_list_is_for_one_platform() {
    let list = "# made by conda\n@EXPLICIT\nhttps://c.example/x/linux-64/a-b-1.2-h1_0.conda#aa\nhttps://c.example/x/noarch/c-1%212-0.tar.bz2\n";
    let case = Case::new(Kind::Conda, &[("lock.txt", list)]);
    assert_eq!(case.versions(), "a-b=1.2 c=1!2");
    assert_eq!(case.edited("c.example", "mirror.example").text(), case.text());
    assert_ne!(case.edited("#aa", "#bb").text(), case.text());
    assert_ne!(case.edited("h1_0", "h1_1").text(), case.text());
    case.edited("@EXPLICIT\n", "").fails("@EXPLICIT");
    case.edited("-0.tar.bz2", "").fails("line 4");
    Case { platform: "linux-aarch64", ..case }.fails("for linux-64");
}

#[test]
fn a_pixi_lock_is_held_to_its_manifest() {
    let lock = "version: 6\nenvironments:\n  default:\n    packages:\n      linux-64:\n\
        \x20     - conda: https://c.example/linux-64/a-1.10-0.conda\n      - conda: https://c.example/linux-64/b-2-0.conda\n\
        \x20     - pypi: https://c.example/p-1.10-py3-none-any.whl\npackages:\n\
        - conda: https://c.example/linux-64/a-1.10-0.conda\n  sha256: aa\n  depends:\n  - b >=1\n\
        - conda: https://c.example/linux-64/b-2-0.conda\n  sha256: bb\n\
        - pypi: https://c.example/p-1.10-py3-none-any.whl\n  name: P\n  version: 1.10\n  sha256: cc\n";
    let manifest = "dependencies.a = '1.10.*'\npypi-dependencies.p = '>=1'\ntarget.win.dependencies.w = '*'\ntasks.t = 'one'\n";
    let case = Case::new(Kind::Pixi, &[("pixi.lock", lock), ("pixi.toml", manifest)]);
    assert_eq!(case.versions(), "a=1.10 b=2 p=1.10");
    assert_eq!(case.edited("'one'", "'two'").edited("c.example", "mirror.example").text(), case.text());
    assert_ne!(case.edited("sha256: bb", "sha256: x").text(), case.text());
    assert_ne!(case.edited("tasks.t", "activation.env.T").text(), case.text());
    case.edited("1.10.*", ">=2,<3|1.1").fails("it has a 1.10");
    case.edited("target.win", "target.linux").fails("it lacks w");
    case.edited("dependencies.a = '1.10.*'", "").fails("it still holds a");
    case.edited("version: 6", "version: [").fails("`pixi lock`");
    Case { platform: "linux-aarch64", ..case }.fails("platform add linux-aarch64");
}
