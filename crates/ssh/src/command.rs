use std::fmt;
use std::pin::pin;

use futures_util::TryStreamExt;
use russh::client::Msg;
use russh::{Channel, ChannelMsg, ChannelReadHalf, ChannelWriteHalf, Sig};
use slipway_api::{Error, Kind, Result};
use slipway_wait::Deadline;
use tokio::io::AsyncRead;
use tokio_util::io::ReaderStream;

use crate::failure::{self, Cause};
use crate::session::{GRACE, granted};
use crate::{Session, Stream};

const MOST_STDOUT: usize = 16 << 20;
const MOST_STDERR: usize = 64 << 10;
/// The command reaches the shell as one argument, which Linux limits to 128 KiB.
const LONGEST_COMMAND: usize = (128 << 10) - 1;

/// What a command left. A status other than 0 is the caller's to judge.
#[derive(Clone, PartialEq, Eq)]
pub struct Output {
    pub status: u32,
    /// All of it; more than 16 MiB is an error. `Debug` leaves it out, since it may be a secret.
    pub stdout: String,
    /// The last 64 KiB.
    pub stderr: String,
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Output");
        fields.field("status", &self.status).field("stderr", &self.stderr).finish_non_exhaustive()
    }
}

impl Session {
    /// Runs a program with exactly these arguments, through the user's POSIX shell. Other users of
    /// the host can see arguments, so secrets belong in `stdin`. When the wait is given up or
    /// `stdin` fails, the program is sent SIGTERM.
    pub async fn run(
        &self,
        argv: &[&str],
        stdin: impl AsyncRead,
        deadline: &Deadline,
    ) -> Result<Output> {
        self.execute("", argv, stdin, deadline).await
    }

    /// Starts a program, and joins its standard input and output into one connection.
    pub async fn pipe(&self, argv: &[&str]) -> Result<Box<dyn Stream>> {
        let channel = self.start(command_line("", argv)?).await.map_err(|cause| {
            let what = format!("`{}` did not start on {}", argv[0], self.target);
            failure::failed(Kind::Uncertain, what, cause)
        })?;
        Ok(Box::new(channel.into_stream()))
    }

    pub(crate) async fn execute(
        &self,
        prefix: &str,
        argv: &[&str],
        stdin: impl AsyncRead,
        deadline: &Deadline,
    ) -> Result<Output> {
        let line = command_line(prefix, argv)?;
        let wait = deadline.waiting_for(format!("`{}` on {}", argv[0], self.target));
        // Without an exit status, it may or may not have done its work.
        let failed = |cause| {
            let what = format!("`{}` did not finish on {}", argv[0], self.target);
            failure::failed(Kind::Uncertain, what, cause)
        };
        let (reader, writer) = wait.race(self.start(line)).await?.map_err(failed)?.split();
        let finish = async {
            // Both at once: a program may fill its output before it reads, or never read at all.
            tokio::select! {
                output = collect(reader) => output,
                Err(cause) = feed(stdin, &writer) => Err(cause),
            }
        };
        let outcome = wait.race(finish).await;
        if !matches!(outcome, Ok(Ok(_))) {
            let stop = async {
                writer.signal(Sig::TERM).await?;
                writer.close().await?;
                self.settle().await
            };
            tokio::time::timeout(GRACE, stop).await.ok();
        }
        outcome?.map_err(failed)
    }

    async fn start(&self, line: String) -> Result<Channel<Msg>, Cause> {
        let mut channel = self.channel().await?;
        if self.forwards_agent {
            // No reply is asked for: OpenSSH says no to each request after a connection's first.
            channel.agent_forward(false).await?;
        }
        channel.exec(true, line).await?;
        granted(&mut channel, "to run a command").await?;
        Ok(channel)
    }
}

/// One word for a POSIX shell.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Quotes every word, so that not even `time` or `A=b` in first place means anything to the shell.
fn command_line(prefix: &str, argv: &[&str]) -> Result<String> {
    let words: Vec<_> = argv.iter().map(|it| quote(it)).collect();
    let line = format!("{prefix}{}", words.join(" "));
    let problem = if argv.is_empty() {
        "needs a program"
    } else if line.contains('\0') {
        "cannot hold a NUL character"
    } else if line.len() > LONGEST_COMMAND {
        "must be shorter than 128 KiB"
    } else {
        return Ok(line);
    };
    Err(Error::invalid(format!("a command {problem}")))
}

/// Fails only if `stdin` does. A program that stops reading has its exit status to explain why.
async fn feed(stdin: impl AsyncRead, channel: &ChannelWriteHalf<Msg>) -> Result<(), Cause> {
    let mut chunks = pin!(ReaderStream::with_capacity(stdin, 32 << 10));
    while let Some(chunk) =
        chunks.try_next().await.map_err(|cause| format!("cannot read its input: {cause}"))?
    {
        if channel.data_bytes(chunk).await.is_err() {
            return Ok(());
        }
    }
    channel.eof().await.ok();
    Ok(())
}

async fn collect(mut channel: ChannelReadHalf) -> Result<Output, Cause> {
    let (mut stdout, mut stderr, mut status) = (Vec::new(), Vec::new(), None);
    loop {
        match channel.wait().await.ok_or("the connection was lost")? {
            ChannelMsg::Data { data } if stdout.len() + data.len() > MOST_STDOUT => {
                return Err(format!("it printed more than {} MiB", MOST_STDOUT >> 20).into());
            }
            ChannelMsg::Data { data } => stdout.extend_from_slice(&data),
            ChannelMsg::ExtendedData { data, .. } => {
                stderr.extend_from_slice(&data);
                stderr.drain(..stderr.len().saturating_sub(MOST_STDERR));
            }
            ChannelMsg::ExitStatus { exit_status } => status = Some(exit_status),
            ChannelMsg::ExitSignal { signal_name, .. } => {
                return Err(format!("it was killed by signal {signal_name:?}").into());
            }
            ChannelMsg::Close => break,
            _ => {}
        }
    }
    Ok(Output {
        status: status.ok_or("the server gave no exit status")?,
        stdout: String::from_utf8_lossy(&stdout).into_owned(),
        stderr: String::from_utf8_lossy(&stderr).into_owned(),
    })
}
