import { z } from 'zod';
import { duration } from '../model/duration.ts';
import { type Parsed, parsedText, parsePort } from '../model/values.ts';
import { secret } from './shape.ts';

const LOOPBACK = '127.0.0.1';

function parseListen(written: string): Parsed<{ host: string; port: number }> {
  const [, name, bracketed, digits] = /^(?:([\w.-]+):|\[([\da-f:.]+)\]:)?(\d+)$/i.exec(written.trim()) ?? [];
  if (digits === undefined) return { problem: `is not an address to listen on. Write one such as ${LOOPBACK}:8377.` };
  const port = parsePort(digits);
  return 'problem' in port ? port : { value: { host: name ?? bracketed ?? LOOPBACK, port: port.value } };
}

function parsePageUrl(written: string): Parsed<string> {
  const url = written.trim();
  return /^https?:\/\/[^\s?#@]+$/i.test(url) && URL.canParse(url)
    ? { value: new URL(url).href }
    : { problem: 'is not a URL without a login or a query. Write one such as https://lastcall.example.com.' };
}

export const linksSchema = z
  .strictObject({
    secret: secret.describe(
      'Signs the links: 32 or more random characters, or `ssm:/name`. Changing it voids every link.',
    ),
    validFor: duration
      .prefault('3d')
      .describe("How long a link works, counted from its alert, or for a warning from the action's time."),
    listen: parsedText(parseListen)
      .prefault(`${LOOPBACK}:8377`)
      .describe('Where `sweep --watch` serves the page, in plain HTTP. A stack uses a Lambda function URL instead.'),
    url: parsedText(parsePageUrl)
      .optional()
      .describe("The page's address as owners reach it, as through a proxy. By default, the function URL or `listen`."),
  })
  .refine(
    ({ url, listen }) => url !== undefined || !/^[0:.]+$/.test(listen.host),
    'listens on every address, and a link needs one. Add url.',
  );
