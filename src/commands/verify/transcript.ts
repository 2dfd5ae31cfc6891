import { packageVersion } from '../../base/package.ts';
import type { Transcript, Verdict } from './judge.ts';

function summary({ stages }: Transcript): string {
  const count = (status: string) => stages.filter((stage) => stage.status === status).length;
  const others = [count('FAIL') && `${count('FAIL')} failed`, count('BLOCKED') && `${count('BLOCKED')} could not run`];
  return `${[`${count('PASS')} of ${stages.length} stages passed`, ...others].filter(Boolean).join(', ')}.`;
}

function standIns({ standIns }: Transcript): string {
  return `Stand-ins: ${standIns.join('; ') || 'none'}.`;
}

function heading(transcript: Transcript): string {
  return `agor-sandbox verify, on the ${transcript.backend ?? 'configured'} backend\n${standIns(transcript)}`;
}

/** A line for each stage, with the last thing that it saw. */
export function asOverview(transcript: Transcript): string {
  const stage = ({ name, status, observed }: Verdict, index: number) =>
    `${status.padEnd(7)} ${index + 1}. ${name}\n        ${observed.split('; ').at(-1)}`;
  return [
    heading(transcript),
    transcript.stages.map(stage).join('\n'),
    `Out of reach: ${transcript.negatives.map(({ name }) => name).join('; ')}.`,
    `${summary(transcript)} --verbose shows the evidence.`,
  ].join('\n\n');
}

export function asText(transcript: Transcript): string {
  const entry = ({ name, status, observed }: Verdict, label = '') =>
    `${status.padEnd(7)} ${label}${name}\n        ${observed.replaceAll('; ', '\n        ')}`;
  return [
    heading(transcript),
    transcript.stages.map((stage, index) => entry(stage, `${index + 1}. `)).join('\n'),
    ['Out of reach:', ...transcript.negatives.map((negative) => entry(negative))].join('\n'),
    transcript.questions
      .map(({ question, answer, observed }) => `${question} ${answer}\n        ${observed}`)
      .join('\n'),
    summary(transcript),
  ].join('\n\n');
}

/** Paths and messages stay text: none can end a table cell, or become a link or a tag. */
function table(header: string[], rows: string[][]): string {
  const cell = (text: string) => text.replace(/[\\|`*_<>[\]&]/g, '\\$&').replace(/\s*[\r\n]\s*/g, ' ');
  return [header, header.map(() => '---'), ...rows.map((row) => row.map(cell))]
    .map((row) => `| ${row.join(' | ')} |`)
    .join('\n');
}

export function asMarkdown(transcript: Transcript, at: Date): string {
  const { backend, stages, negatives, questions } = transcript;
  const host = `agor-sandbox ${packageVersion()}, Node ${process.versions.node}, ${process.platform} ${process.arch}`;
  return `${[
    '# agor-sandbox verify',
    `${summary(transcript)} Run at ${at.toISOString()} on the ${backend ?? 'configured'} backend (${host}).`,
    standIns(transcript),
    table(
      ['Stage', 'Result', 'Observed'],
      stages.map(({ name, status, observed }, index) => [`${index + 1}. ${name}`, status, observed]),
    ),
    table(
      ['Out of reach', 'Result', 'Observed'],
      negatives.map(({ name, status, observed }) => [name, status, observed]),
    ),
    table(
      ['Question', 'Answer', 'Observed'],
      questions.map(({ question, answer, observed }) => [question, answer, observed]),
    ),
  ].join('\n\n')}\n`;
}
