//! Reads an existing cluster's secrets and shared settings from one of its servers.

use std::collections::BTreeMap;

use slipway_api::{Error, Kind, Result};
use slipway_wait::Deadline;

use super::AUTHORITIES;
use crate::{
    ConfigScope, External, Host, K3sAddress, K3sAuthority, K3sCluster, K3sDatastore, K3sEndpoint,
    K3sRole, Token,
};

/// The server cannot know the cluster's name, endpoint and other servers; it stands for all three.
pub(crate) async fn read_from_server(
    host: &Host,
    address: K3sAddress,
    deadline: &Deadline,
) -> Result<K3sCluster> {
    let probe = host.inspect(K3sRole::Server, deadline).await?;
    let config = probe.whole_config();
    if config.is_on("disable-etcd") {
        return Err(Error::refused(format!(
            "{address} runs with `disable-etcd`, so Slipway cannot read the cluster's datastore \
             from it"
        )));
    }
    let server = |file: &str| format!("{}/server/{file}", config.data_dir());
    let ca_files = |file: &str| ["crt", "key"].map(|end| server(&format!("tls/{file}.{end}")));
    let datastore_files =
        ["datastore-cafile", "datastore-certfile", "datastore-keyfile"].map(|key| config.text(key));

    let mut paths = vec![server("token"), server("agent-token")];
    paths.extend(AUTHORITIES.iter().flat_map(|(_, file)| ca_files(file)));
    paths.extend(datastore_files.iter().flatten().cloned());
    let read = host.read_files(&paths, deadline).await?;

    let password = |text: String| Ok::<_, Error>(text.parse::<Token>()?.password()?.to_owned());
    let not_a_server =
        || Error::new(Kind::Failed, format!("{address} has never run as a k3s server"));
    let server_password = password(read(&server("token")).ok_or_else(not_a_server)?)?;
    let authority = |(name, file): (&str, &str)| {
        let [certificate, key] = ca_files(file).map(|path| read(&path));
        Some((name.to_owned(), K3sAuthority { certificate: certificate?, key: key? }))
    };
    let authorities: BTreeMap<_, _> = AUTHORITIES.into_iter().filter_map(authority).collect();
    let [ca_certificate, client_certificate, client_key] = datastore_files.map(|it| read(&it?));
    let mut cluster = K3sCluster {
        name: address.to_string(),
        endpoint: K3sEndpoint { host: address.clone(), port: 0 },
        servers: vec![address],
        datastore: match config.text("datastore-endpoint") {
            _ if probe.has_data("etcd") => K3sDatastore::Etcd,
            Some(endpoint) => K3sDatastore::External(External {
                endpoint,
                ca_certificate,
                client_certificate,
                client_key,
            }),
            None => K3sDatastore::Sqlite,
        },
        config: config.part_for(ConfigScope::Cluster),
        agent_password: read(&server("agent-token"))
            .map_or(Ok(server_password.clone()), password)?,
        server_password,
        authorities: authorities.try_into()?,
    };
    cluster.endpoint.port = cluster.port();
    Ok(cluster)
}
