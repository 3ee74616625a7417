import type { Readable } from 'node:stream';
import { types } from 'node:util';

interface StatusFields {
  status?: unknown;
  statusCode?: unknown;
}

interface HttpError extends Error, StatusFields {
  response?: StatusFields | null;
  /** Set by AWS SDK v3, as is `$retryable`. */
  $metadata?: { httpStatusCode?: unknown } | null;
  $retryable?: { throttling?: unknown } | null;
}

/** The names that the AWS SDK itself takes for throttling. */
const AWS_THROTTLING = new Set([
  'BandwidthLimitExceeded',
  'EC2ThrottledException',
  'LimitExceededException',
  'PriorRequestNotComplete',
  'ProvisionedThroughputExceededException',
  'RequestLimitExceeded',
  'RequestThrottled',
  'RequestThrottledException',
  'SlowDown',
  'ThrottledException',
  'Throttling',
  'ThrottlingException',
  'TooManyRequestsException',
  'TransactionInProgressException',
]);
const AWS_TIMEOUTS = new Set(['RequestTimeout', 'RequestTimeoutException']);

/** Also true of an error made in another realm, as under Jest. */
export function isError(value: unknown): value is Error {
  return value instanceof Error || types.isNativeError(value);
}

/** Goes by the tag, because the first mention of the global `Response` makes Node load all of undici. */
export function isResponse(value: unknown): value is Response {
  return typeof value === 'object' && value !== null && Reflect.get(value, Symbol.toStringTag) === 'Response';
}

/** What `undici.request` resolves to, whatever the status. */
export function isUndiciResponse(value: unknown): value is { statusCode: number; body: Readable } {
  return (
    typeof value === 'object' && value !== null && 'statusCode' in value && 'trailers' in value && 'opaque' in value
  );
}

/** The status of a response from `fetch` or `undici.request`. */
export function responseStatusOf(value: unknown): number | undefined {
  if (isResponse(value)) return value.status;
  return isUndiciResponse(value) ? value.statusCode : undefined;
}

/**
 * The status of a response, or of the response behind an error from axios, got, ky, http-errors or AWS SDK v3.
 * Any other value has none, even if it has a `status` field.
 */
export function httpStatusOf(valueOrError: unknown): number | undefined {
  if (!isError(valueOrError)) return responseStatusOf(valueOrError);
  const { response, status, statusCode, $metadata }: HttpError = valueOrError;
  return [response?.status, response?.statusCode, status, statusCode, $metadata?.httpStatusCode].find(explainsAnError);
}

/** The status to judge a call by. AWS sends throttling and its own timeouts as a 400, which would blame the caller. */
export function effectiveStatusOf(valueOrError: unknown): number | undefined {
  if (isError(valueOrError) && '$metadata' in valueOrError) {
    const { name, $retryable } = valueOrError as HttpError;
    if (AWS_THROTTLING.has(name) || $retryable?.throttling === true) return 429;
    if (AWS_TIMEOUTS.has(name)) return 504;
  }
  return httpStatusOf(valueOrError);
}

/** A lower number is a process's exit status, or belongs to a good response whose body was then cut off. */
function explainsAnError(status: unknown): status is number {
  return typeof status === 'number' && status >= 300 && status <= 599;
}
