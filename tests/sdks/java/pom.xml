<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>hookledger</groupId>
  <artifactId>sdk-check</artifactId>
  <version>0</version>

  <dependencies>
    <dependency>
      <groupId>com.svix</groupId>
      <artifactId>svix</artifactId>
      <version>1.99.1</version>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <configuration>
          <outputDirectory>lib</outputDirectory>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
