import express from 'express';
import type { Limiter } from 'switchgear';
import { errorHandler, rateLimit } from 'switchgear/express';

declare const limiter: Limiter;

express()
  .use(rateLimit({ limiter, subject: (request) => request.hostname }))
  .use(errorHandler());
