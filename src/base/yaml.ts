import {
  type Document,
  type DocumentOptions,
  Lexer,
  type ParseOptions,
  Parser,
  parseDocument,
  type SchemaOptions,
  type YAMLError,
} from 'yaml';
import { errorText } from './failure.ts';

type YamlOptions = ParseOptions & DocumentOptions & SchemaOptions;

const DEEPEST = 64;
/** A line that is not blank, a comment or a document's marker. */
const CONTENT = /^(?!(---|\.\.\.)?[ \t]*(#.*)?$)/m;

/** What often makes a pasted or typed file unreadable, in words that the parser does not have. */
const SLIPS: [RegExp, string][] = [
  [/^```/m, 'Remove the Markdown fence around it'],
  [/\u00A0/, 'Replace its no-break spaces with ordinary ones'],
  [/^[ \t]*\/\//m, 'Start a comment with #, not with //'],
  [/: \*(?!\w)/, 'Put a value that starts with * in quotes'],
];

function isTooDeep(text: string): boolean {
  const parser = new Parser();
  for (const token of new Lexer().lex(text)) {
    Array.from(parser.next(token));
    if (parser.stack.length > DEEPEST) return true;
  }
  return false;
}

/** Its errors are worded to follow the file's name. They never quote the file, which may hold secrets. */
export function parseYaml(text: string, options: YamlOptions = {}): Document {
  // The library takes a lone CR for text, so a comment would swallow the rest of the file.
  const source = text.replace(/\r\n?/g, '\n');
  if (isTooDeep(source)) throw new Error(`is nested deeper than the limit of ${DEEPEST} levels`);
  // At the level "silent" the library drops a second document without a word.
  const document = parseDocument(source, { logLevel: 'error', prettyErrors: false, ...options });
  const isEmptyTail = ({ code, pos }: YAMLError) => code === 'MULTIPLE_DOCS' && !CONTENT.test(source.slice(pos[0]));
  document.errors = document.errors.filter((error) => !isEmptyTail(error));
  const [error] = document.errors;
  if (!error) return document;
  const line = source.slice(0, error.pos[0]).split('\n').length;
  if (error.code === 'MULTIPLE_DOCS') {
    throw new Error(`has a second YAML document at line ${line}. Join the two, and remove the "---" between them`);
  }
  const slip = SLIPS.find(([pattern]) => pattern.test(source))?.[1];
  throw new Error(`is not valid YAML: ${error.message} at line ${line}${slip ? `. ${slip}` : ''}`);
}

/** This is where an alias that is unknown, or that multiplies, is refused. */
export function toData(document: Document): unknown {
  try {
    return document.toJS();
  } catch (error) {
    throw new Error(`is not valid YAML: ${errorText(error)}`);
  }
}

/** Every scalar stays text, so that `prefix: 007` is not a number. */
export function parseYamlText(text: string): unknown {
  return toData(parseYaml(text, { schema: 'failsafe' }));
}
