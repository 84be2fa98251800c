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
        let python = matches!(kind, Kind::Uv | Kind::Requirements).then(|| "3.11.2".to_owned());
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
        let machine = Machine { platform: self.platform.to_owned(), ..Machine::here(recipe.python.clone()) };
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
    assert_eq!(case.versions(), "a=1.5 git=1 old=1 own=1 python=3.11.2");
    case.declaration.extras = vec!["cpu".into()];
    assert_eq!(case.versions(), "a=1.5 git=1 old=1 own=1 python=3.11.2 t=1+cpu");
    case.declaration.extras = vec!["GPU".into()];
    assert_eq!(case.versions(), "a=1.5 d=1 git=1 old=1 own=1 python=3.11.2 t=1");
    (case.declaration.extras, case.declaration.groups) = (Vec::new(), vec!["dev".into()]);
    assert_eq!(case.versions(), "a=1.5 d=1 git=1 old=1 own=1 python=3.11.2");
    case.declaration.groups = vec!["deb".into()];
    case.fails("no group `deb`");
    (case.declaration.extras, case.declaration.groups) = (vec!["rocm".into()], Vec::new());
    let provided = "metadata.provides-extras = ['cpu', 'gpu']\nmetadata.requires-dev";
    case.edited("metadata.requires-dev", provided).fails("the choices are `cpu`, `gpu`)");
}

#[test]
fn a_patch_release_selects_its_own_packages() {
    let mut case = uv();
    case.declaration.python = Some("3.11.3".into());
    assert_eq!(case.versions(), "a=1.5 git=1 own=1 python=3.11.3");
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
    assert_eq!(text, format!("(kind) requirements\na-b 1.0.0 {}\npython 3.11.2", &hash[..32]));
}

#[test]
fn a_uv_lock_that_cannot_serve_is_refused() {
    let case = uv();
    for (from, to, message) in [
        (">=1, <2", ">=1.6", "out of date with pyproject.toml"),
        ("a[x] ", "a ", "out of date with pyproject.toml"),
        ("\"a[x] >=1, <2\", ", "", "still requires `a`"),
        ("[\"d\"]", "[\"d\", \"e\"]", "`uv lock`"),
        ("gpu = [\"t\"]", "gpu = [\"t>3\"]", "`uv lock`"),
        ("\"Own\"", "\"other\"", "lacks the project"),
        ("dependency-groups.dev", "tool.uv.novel = 1\ndependency-groups.dev", "made with `tool.uv.novel`"),
        (
            "dependency-groups.dev",
            "tool.uv.sources.z.hg = 'x'\ndependency-groups.dev",
            "`tool.uv.sources.hg`",
        ),
        ("name = 'old'", "name = 'gone'", "lacks `old`"),
        ("version = 1\n", "version = 2\n", "upgrade pipe"),
        ("version = 1\n", "<<<<<<< HEAD\n", "uv.lock, line 2"),
        (">=3.10", ">=3.12", "needs Python >=3.12"),
        ("linux_x86_64", "linux_aarch64", "no file of a 1.5 for Python 3.11.2 on linux-x86_64"),
        ("//index.example/simple", "//me:secret@index.example/simple", "password"),
    ] {
        case.edited(from, to).fails(message);
    }
}

#[test]
fn an_index_that_moves_on_its_host_leaves_a_uv_lock_behind() {
    let case = uv();
    let with = |index| {
        case.edited(
            "dependency-groups.dev",
            &format!("tool.uv.index = [{{ {index} }}]\ndependency-groups.dev"),
        )
    };
    with("url = 'https://index.example/gpu'").fails("and not from https://index.example/gpu");
    for same in [
        "url = 'https://index.example/simple/'",
        "url = 'https://mirror.example/other'",
        "url = 'https://index.example/gpu', explicit = true",
    ] {
        assert_eq!(with(same).text(), case.text(), "{same}");
    }
}

#[test]
fn a_uv_lock_is_held_to_a_cutoff() {
    let case = uv().edited(":here\"", ":here\", upload-time = '2024-05-02T10:00:00.5Z'");
    let with = |setting| {
        case.edited("dependency-groups.dev", &format!("tool.uv = {{ {setting} }}\ndependency-groups.dev"))
    };
    for early in ["exclude-newer = '2024-04-30'", "exclude-newer-package.A = '2024-05-02T11:00:00+02:00'"] {
        with(early).fails("its a is newer");
    }
    for late in [
        "exclude-newer = '2024-05-02'",
        "exclude-newer = '2024-05-02T09:00:00-02:00'",
        "exclude-newer = '2020-01-01', exclude-newer-package.a = false",
    ] {
        assert_eq!(with(late).text(), case.text(), "{late}");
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
    assert_eq!(case.versions(), "a=1.0.0 b=2.0.0 g=* own=2 python=3.11.2");
    assert_eq!(case.edited("index.example", "mirror.example").text(), case.text());
    case.edited("===2", ">=2").fails("r.txt, line 1: `b[x]>=2` is not pinned");
    case.edited(&commit, "main").fails("uv pip compile");
    case.edited("b[x]===2", "-r r.txt").fails("cycle");
    case.edited("# note", "--target x").fails("unknown option");
}

#[test]
fn requirements_are_read_however_they_are_saved_and_spelt() {
    let case = Case::new(Kind::Requirements, &[("r.txt", "# note\na==1.16.0\n")]);
    for (from, to) in [("\n", "\r"), ("1.16.0", "1.16"), ("1.16.0", "v1.16.0.0")] {
        assert_eq!(case.edited(from, to).text(), case.text(), "{to:?}");
    }
    assert_ne!(case.edited("1.16.0", "1.16.0.1").text(), case.text());
    case.edited("a==1.16.0", "--no-index").fails("r.txt names no package");
    assert_eq!(case.edited("a==1.16.0", "./w/A_b-2-py3-none-any.whl[x]").versions(), "a-b=2 python=3.11.2");
    case.edited("==1.16.0", " @ file:///lib").fails("-e ./lib");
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
    assert_eq!(case.edited("\n", "\r").text(), case.text());
    case.edited("https", "# https").fails("names no package");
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
    for (fields, message) in [
        ("build = '*_llvm'", "whose build is not"),
        ("build-number = '>0'", "whose build-number is not"),
        ("channel = 'other'", "whose channel is not"),
        ("sha256 = 'bb'", "whose sha256 is not"),
        ("novel = 1", "made with `dependencies.a.novel`"),
    ] {
        case.edited("'1.10.*'", &format!("{{ {fields} }}")).fails(message);
    }
    let exact = "{ build = '*0', build-number = '0', subdir = 'linux-64', sha256 = 'aa' }";
    assert_eq!(case.edited("'1.10.*'", exact).text(), case.text());
    for (setting, message) in [
        ("constraints.b = '<2'", "it has b 2"),
        ("environments.default = ['f']\nfeature.f.dependencies.a = '>2'", "it has a 1.10"),
        ("pypi-options.dependency-overrides.p = '<1'", "it has p 1.10"),
        ("workspace.channels = ['other']", "another `channels`"),
        ("workspace.platforms = ['osx-arm64']", "another `platforms`"),
        ("workspace.solve-strategy = 'lowest'", "another `solve-strategy`"),
        ("workspace.novel = 1", "made with `workspace.novel`"),
        ("activation.scripts = ['gone.sh']", "there is no gone.sh"),
    ] {
        case.edited("tasks.t = 'one'", setting).fails(message);
    }
    case.edited("p = '>=1'", "p.git = 'https://c.example/p'").fails("takes p from another source");
    let dated = case.edited("  sha256: bb", "  sha256: bb\n  timestamp: 1700000000000");
    dated.edited("tasks.t = 'one'", "workspace.exclude-newer = '2023-11-13'").fails("its b is newer");
    assert_eq!(dated.edited("tasks.t = 'one'", "workspace.exclude-newer = '2023-11-14'").text(), case.text());
    case.edited("version: 6", "version: [").fails("`pixi lock`");
    Case { platform: "linux-aarch64", ..case }.fails("platform add linux-aarch64");
}
