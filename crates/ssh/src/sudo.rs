use secrecy::ExposeSecret;
use slipway_api::{Error, Kind, Result};
use slipway_wait::Deadline;
use tokio::io::{AsyncRead, AsyncReadExt, empty};

use crate::{Output, Session};

const WITHOUT_PASSWORD: &str = "sudo -n -- ";
/// `-k` makes sudo read the password every time, so that it never reaches the program.
const WITH_PASSWORD: &str = "sudo -k -S -p '' -- ";

impl Session {
    /// Like [`run`](Self::run), under sudo unless the user is root.
    pub async fn run_as_root(
        &self,
        argv: &[&str],
        stdin: impl AsyncRead,
        deadline: &Deadline,
    ) -> Result<Output> {
        if self.sudo.is_root {
            return self.run(argv, stdin, deadline).await;
        }
        if let Some(password) = &self.sudo.password {
            let line = format!("{}\n", password.expose_secret().trim_end_matches(['\r', '\n']));
            if *self.sudo.asks.get_or_try_init(|| self.sudo_asks(&line, deadline)).await? {
                let stdin = line.as_bytes().chain(stdin);
                return self.execute(WITH_PASSWORD, argv, stdin, deadline).await;
            }
        }
        self.execute(WITHOUT_PASSWORD, argv, stdin, deadline).await
    }

    /// Tries the password by itself: after a wrong one, sudo would take a program's input for
    /// further attempts.
    async fn sudo_asks(&self, line: &str, deadline: &Deadline) -> Result<bool> {
        if self.execute("sudo -k -n -- ", &["true"], empty(), deadline).await?.status == 0 {
            return Ok(false);
        }
        let refuse = |cause: String| {
            Err(Error::new(Kind::Denied, format!("cannot become root on {}: {cause}", self.target)))
        };
        if line.matches('\n').count() > 1 {
            return refuse("the sudo password has a line break in it".into());
        }
        let tried = self.execute(WITH_PASSWORD, &["true"], line.as_bytes(), deadline).await?;
        if tried.status == 0 {
            return Ok(true);
        }
        let said: Vec<_> = tried.stderr.split_whitespace().collect();
        refuse(format!("with the password, sudo says: {}", said.join(" ")))
    }
}
