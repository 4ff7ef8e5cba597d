mod prove;
