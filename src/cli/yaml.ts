import { parseDocument } from 'yaml';

/** Every scalar stays text, so that `prefix: 007` is not a number. An error never quotes the file, which may hold secrets. */
export function parseYaml(text: string): unknown {
  const document = parseDocument(text.replace(/\r(?!\n)/g, '\n'), { schema: 'failsafe', logLevel: 'silent' });
  const [error] = document.errors;
  if (error) throw new Error(error.message.replace(/:\n.*/s, ''));
  return document.toJS();
}
