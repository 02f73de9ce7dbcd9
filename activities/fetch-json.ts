const MIB = 1024 * 1024;
// A page of nothing but `{},` would take far more memory and time to parse than its size suggests.
const MOST_OBJECTS = 300_000;
const OPENERS = Buffer.from('{[');

interface JsonRequest {
  url: URL;
  /** Sent by POST, as a form. */
  form?: Record<string, string>;
  /** These win over the URL's user and password. */
  headers?: Headers;
  timeoutMs: number;
  largestMiB: number;
}

/** Reads a page that we do not control: bounded in time and size, and following no redirect. */
export async function fetchJson(request: JsonRequest): Promise<{ status: number; body: unknown }> {
  const { url, form, headers = [], timeoutMs, largestMiB } = request;
  // fetch refuses credentials in a URL, and would quote them in its error.
  const credentials = decodeURIComponent(`${url.username}:${url.password}`);
  const authorization = `Basic ${Buffer.from(credentials).toString('base64')}`;
  const response = await fetch(url.origin + url.pathname + url.search, {
    method: form ? 'POST' : 'GET',
    headers: {
      accept: 'application/json',
      ...(url.username !== '' && { authorization }),
      ...Object.fromEntries(headers),
    },
    body: form && new URLSearchParams(form),
    // With 'error', Node's fetch loses its signal to the garbage collector, and the timeout with it.
    redirect: 'manual',
    signal: AbortSignal.timeout(timeoutMs),
  });
  const { status } = response;
  if (status >= 300 && status < 400) throw new Error(`it answered ${status}, a redirect`);
  const chunks: Uint8Array[] = [];
  let size = 0;
  let objects = 0;
  for await (const chunk of (response.body ?? []) as AsyncIterable<Uint8Array>) {
    size += chunk.length;
    if (size > largestMiB * MIB) throw new Error(`its answer is over ${largestMiB} MiB`);
    for (const byte of chunk) if (byte === OPENERS[0] || byte === OPENERS[1]) objects++;
    if (objects > MOST_OBJECTS) throw new Error(`its answer has over ${MOST_OBJECTS} objects`);
    chunks.push(chunk);
  }
  try {
    return { status, body: JSON.parse(Buffer.concat(chunks).toString()) };
  } catch {
    throw new Error(`it answered ${status} without JSON`);
  }
}
