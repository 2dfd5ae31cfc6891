const BASIC = /^(PATH|HOME|USER|LOGNAME|TMPDIR|TZ|LANG|LC_\w+|XDG_\w+|GIT_CONFIG_(GLOBAL|SYSTEM|NOSYSTEM))$/;
const NETWORK = /^((HTTPS?|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|CURL_CA_BUNDLE|GIT_SSL_CAINFO)$/i;
const BACKENDS = /^((ACQ|MSB|SBX|DOCKER_SANDBOXES)_\w+|DBUS_SESSION_BUS_ADDRESS)$/;
const TOOLS =
  /^(\w+_(HOME|ROOT|DIR|CAINFO|CA_BUNDLE|REGISTRY_SERVER)|GO[A-Z]+|NPM_CONFIG_(REGISTRY|USERCONFIG|CAFILE)|(PIP|UV)_\w+)$/i;
/** The first would replace the key that is piped in, and the second would give the guest sockets of the host. */
const NEVER = /^ACQ_(SECRET_TEST_VALUE|FORWARD_HOST_SOCKETS)$|_(TOKEN|PASSWORD|KEY)$/;

function pick(...patterns: RegExp[]): Record<string, string> {
  const wanted = (name: string) => patterns.some((pattern) => pattern.test(name)) && !NEVER.test(name);
  return Object.fromEntries(Object.entries(process.env).filter((entry): entry is [string, string] => wanted(entry[0])));
}

/** Enough for one of our own helpers to find git and the user's files. */
export function basicEnv(): Record<string, string> {
  return pick(BASIC);
}

/** Where a backend finds its settings and its sandboxes. A lease keeps it, so that any later `gc` looks there too. */
export function backendEnv(): Record<string, string> {
  return pick(BASIC, BACKENDS);
}

/**
 * All that a backend inherits. Old Agor hands a launcher the daemon's whole environment, and acq would pass
 * GITHUB_TOKEN and the SSH agent from it into the guest.
 */
export function inheritedEnv(): Record<string, string> {
  return pick(BASIC, BACKENDS, NETWORK);
}

/** Where toolchains, mirrors and their authorities are. */
export function toolEnv(): Record<string, string> {
  return pick(TOOLS);
}

export function driverEnv({ variables }: { variables?: RegExp }): Record<string, string> {
  return variables ? pick(variables) : {};
}

/** The guest has a proxy and authorities of its own. */
export const OF_THE_NETWORK = [
  /^(HTTPS?|ALL|NO|FTP|GRPC)_PROXY$/i,
  /^(SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|(CURL|REQUESTS|AWS)_CA_BUNDLE|GIT_SSL_CA(INFO|PATH)|PIP_CERT)$/,
];
