// Calls the admin API. The token lasts as long as the tab, and travels only in a header.

const patience = 10_000;

export const session = {
  get token() {
    return sessionStorage.getItem("token") ?? "";
  },
  set token(value) {
    sessionStorage.setItem("token", value);
  },
};

/** An answer that is not a success; a failure to connect is any other error. */
export class Problem extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const describe = (error) => (error instanceof Problem ? error.message : "spidergate cannot be reached");

export const crawlPath = (crawl, call) => `v1/crawls/${encodeURIComponent(crawl)}/${call}`;

async function send(path, { method, query = {}, body, signal = AbortSignal.timeout(patience) }) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  const token = String.fromCharCode(...new TextEncoder().encode(session.token)); // a header is bytes
  const response = await fetch(`${path}?${search}`, {
    method,
    signal,
    body: JSON.stringify(body),
    headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
  });
  if (!response.ok) throw new Problem(response.status, (await response.json()).detail);
  return response;
}

export const call = async (path, options = {}) => (await send(path, options)).json();

/** Calls hear(name, data) for each event until the stream ends. EventSource cannot send the token. */
export async function listen(query, signal, hear) {
  const response = await send("v1/events", { query, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  hear("open");
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read();
    if (done) return;
    const messages = (rest + value).split("\n\n");
    rest = messages.pop();
    for (const message of messages) {
      const [, name, data] = message.match(/^event: (\w+)\ndata: (.*)$/s) ?? [];
      if (name) hear(name, JSON.parse(data));
    }
  }
}

/** Runs work over and over, with a rest between, until signal aborts. */
export async function repeat(signal, rest, work) {
  while (!signal.aborted) {
    await work();
    await new Promise((resolve) => setTimeout(resolve, rest));
  }
}
