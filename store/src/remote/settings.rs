//! A bucket's settings, read as the AWS tools read them.

use configparser::ini::Ini;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Setting};
use object_store::{BackoffConfig, Certificate, ClientConfigKey, RetryConfig};
use std::path::PathBuf;
use std::time::Duration;

pub(super) struct Settings {
    pub builder: AmazonS3Builder,
    /// Those of `AWS_CA_BUNDLE`, or of the profile's `ca_bundle`.
    pub authorities: Vec<Certificate>,
}

impl Settings {
    pub fn secrets(&self) -> Vec<String> {
        let secrets = [Setting::AccessKeyId, Setting::SecretAccessKey, Setting::Token];
        secrets.iter().filter_map(|secret| self.builder.get_config_value(secret)).collect()
    }
}

fn authorities(bundle: &str) -> Result<Vec<Certificate>, String> {
    let wrong = |why: String| {
        format!("the CA bundle {bundle} {why}; correct AWS_CA_BUNDLE, or the profile's `ca_bundle`")
    };
    let path = match (bundle.strip_prefix("~/"), std::env::home_dir()) {
        (Some(inside), Some(home)) => home.join(inside),
        _ => PathBuf::from(bundle),
    };
    let pem = std::fs::read(path).map_err(|error| wrong(format!("cannot be read: {error}")))?;
    let found = Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| wrong("holds no certificate in PEM".to_owned()))
}

/// The environment, then the profile in `~/.aws`, then the machine's own role.
pub(super) fn read() -> Result<Settings, String> {
    // It fails only if a provider is there already.
    #[allow(deprecated, reason = "the other provider needs CMake and a long build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let (mut builder, profile) =
        (AmazonS3Builder::from_env(), variable("AWS_PROFILE").unwrap_or("default".into()));
    let mut bundle = variable("AWS_CA_BUNDLE");
    let keys_are_given = builder.get_config_value(&Setting::AccessKeyId).is_some();
    for (named_by, file) in [("AWS_SHARED_CREDENTIALS_FILE", "credentials"), ("AWS_CONFIG_FILE", "config")] {
        let path = variable(named_by)
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".aws").join(file)));
        let Some(text) = path.and_then(|path| std::fs::read_to_string(path).ok()) else { continue };
        let mut ini = Ini::new_cs();
        ini.set_inline_comment_symbols(Some(&[]));
        ini.read(text.trim_start_matches('\u{feff}').to_owned())
            .map_err(|_| format!("the AWS {file} file cannot be read as INI"))?;
        let get = |field| ini.get(&profile, field).or_else(|| ini.get(&format!("profile {profile}"), field));
        bundle = bundle.or_else(|| get("ca_bundle"));
        for (field, setting, is_key) in [
            ("aws_access_key_id", Setting::AccessKeyId, true),
            ("aws_secret_access_key", Setting::SecretAccessKey, true),
            ("aws_session_token", Setting::Token, true),
            ("region", Setting::Region, false),
            ("endpoint_url", Setting::Endpoint, false),
        ] {
            if let Some(value) = get(field)
                .filter(|_| builder.get_config_value(&setting).is_none() && !(is_key && keys_are_given))
            {
                builder = builder.with_config(setting, value);
            }
        }
    }
    let endpoint =
        builder.get_config_value(&Setting::S3Endpoint).or(builder.get_config_value(&Setting::Endpoint));
    let has_role = [
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    ];
    let may_be_ec2 = endpoint.is_none()
        && ["AWS_PROFILE", "AWS_EC2_METADATA_DISABLED"]
            .iter()
            .all(|name| variable(name).is_none_or(|v| v == "false"));
    if builder.get_config_value(&Setting::AccessKeyId).is_none()
        && !may_be_ec2
        && has_role.iter().all(|name| variable(name).is_none())
    {
        return Err(format!(
            "there are no keys; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or put them under [{profile}] in ~/.aws/credentials"
        ));
    }
    if endpoint
        .as_ref()
        .is_some_and(|endpoint| !endpoint.contains("://") || reqwest::Url::parse(endpoint).is_err())
    {
        return Err("AWS_ENDPOINT_URL must be a whole URL, such as https://s3.example.org".into());
    }
    let backoff = BackoffConfig {
        init_backoff: Duration::from_millis(100),
        max_backoff: Duration::from_secs(1),
        base: 3.0,
    };
    let builder = builder
        .with_allow_http(endpoint.is_some_and(|endpoint| endpoint.starts_with("http://")))
        .with_config(Setting::Client(ClientConfigKey::Timeout), "5m")
        .with_retry(RetryConfig { backoff, max_retries: 6, retry_timeout: Duration::from_secs(1800) });
    Ok(Settings { builder, authorities: bundle.as_deref().map_or(Ok(Vec::new()), authorities)? })
}
