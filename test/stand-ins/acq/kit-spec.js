// Reads spec.yaml line by line, as acq does. It is not YAML: no flow style, no escapes, no single quotes.
const unquote = (value) => value.trim().replace(/^"|"$/g, '');
const uncomment = (value) => unquote(value.replace(/#.*/s, ''));
const isBlank = (line) => line.trim() === '';
const isComment = (line) => /^\s*#/.test(line);
const indentOf = (line) => line.search(/[^ ]|$/);
const pairOf = (line) => /^\s+(?:-\s*)?([A-Za-z_]\w*):\s*(.*)$/s.exec(line)?.slice(1) ?? [];

/** The lines under a top-level key. Only a letter in column 0 ends them. */
function section(lines, key) {
  const start = lines.findIndex((line) => line.startsWith(`${key}:`));
  if (start < 0) return [];
  const rest = lines.slice(start + 1);
  const end = rest.findIndex((line) => /^[A-Za-z]/.test(line));
  return end < 0 ? rest : rest.slice(0, end);
}

function field(lines, key) {
  const value = lines.find((line) => line.startsWith(`${key}:`))?.replace(/^[^:]*:\s*/, '') ?? '';
  if (!/^[|>][\d+-]*$/.test(value)) return value.replace(/^["']|["']$/g, '');
  const body = section(lines, key);
  const margin = indentOf(body.find((line) => !isBlank(line)) ?? '');
  const text = body.map((line) => line.slice(margin)).join('\n');
  return text.trim();
}

function allowList(lines) {
  const network = lines.findIndex((line) => /^\s+network:/.test(line));
  const start = lines.findIndex((line, index) => index > network && /^\s+allow:/.test(line));
  if (network < 0 || start < 0) return [];
  const entries = [];
  for (const line of lines.slice(start + 1).filter((candidate) => !isComment(candidate))) {
    if (!/^\s+-/.test(line)) break;
    entries.push(uncomment(line.replace(/^\s+-/, '')));
  }
  return entries.filter(Boolean);
}

function files(lines) {
  const found = [];
  for (const line of lines) {
    if (/^\s+-/.test(line)) found.push({});
    const [key, value] = pairOf(line);
    if (key && found.length > 0) found.at(-1)[key] = uncomment(value);
  }
  return found.filter(({ path }) => path);
}

function takeBlock(queue, margin) {
  const body = [];
  while (queue.length > 0 && (isBlank(queue[0]) || indentOf(queue[0]) >= margin))
    body.push(queue.shift().slice(margin));
  return body.join('\n').replace(/\n$/, '');
}

function commands(lines) {
  const queue = [...lines];
  const found = [];
  let inArgv = false;
  while (queue.length > 0) {
    const line = queue.shift();
    if (isBlank(line) || isComment(line)) continue;
    const item = /^\s*-\s(.*)$/s.exec(line)?.[1].trim();
    if (item !== undefined && inArgv && !item.startsWith('phase:')) {
      found.at(-1).argv.push(item === '|' ? takeBlock(queue, indentOf(line) + 2) : unquote(item));
      continue;
    }
    if (item !== undefined) found.push({ argv: [] });
    const [key, value] = pairOf(` ${line}`);
    if (found.length === 0) continue;
    inArgv = key === 'command';
    if (['phase', 'user', 'background'].includes(key)) found.at(-1)[key] = unquote(value);
  }
  return found;
}

function hasMsbShortcut(lines) {
  const content = lines.filter((line) => !isBlank(line) && !isComment(line));
  const at = content.findIndex((line) => /^\s+msb:/.test(line));
  return at >= 0 && indentOf(content[at + 1] ?? '') > indentOf(content[at]);
}

export function parseSpec(text) {
  const lines = text.split('\n');
  const variables = section(lines, 'environment').map(pairOf);
  return {
    field: (key) => field(lines, key),
    allow: allowList(section(lines, 'caps')),
    files: files(section(lines, 'files')),
    commands: commands(section(lines, 'commands')),
    environment: Object.fromEntries(variables.filter(([key]) => key).map(([key, value]) => [key, uncomment(value)])),
    msbShortcut: hasMsbShortcut(section(lines, 'backend_shortcuts')),
  };
}
